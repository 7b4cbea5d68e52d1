"""The fast_context tool: which files it ranks first, and which of their lines it shows."""

import time

import pytest

from repos.checkout import registry
from repos.index import updating
from repos.index.view import view_of
from repos.queries.context import corpus
from repos.queries.context.mentions import mentions_in
from tests.support.agents import Agent, sha
from tests.support.servers import cli

PADDING = "".join(f"def helper_{number}(value):\n    return value + {number}\n\n" for number in range(150))
RETRY = """\
def retry_upload(blob, attempts):
    if not attempts:
        raise OSError("the storage bucket refused every attempt")
"""
FILES = {
    "shop/storage.py": PADDING + RETRY,
    "shop/prices.py": "def round_price(price):\n    return round(price, 2)\n",
    "web/cart.ts": "export function applyCoupon(cart: Cart) {\n  return cart.discount\n}\n",
    "tests/test_storage.py": "def test_retry_upload():\n    retry_upload('upload retried', 1)\n",
    "docs/uploads.md": "Uploads are retried. An upload is retried with retry_upload.\n",
    "Gemfile": "source 'https://gems.example'\n",
    ".claude/skills/release/SKILL.md": "---\nname: release\ndescription: Publish a new version\n---\nTag it.\n",
}


@pytest.mark.parametrize(
    ("prompt", "first"),
    [
        ("where are uploads retried?", "shop/storage.py"),
        ("applyCoupon", "web/cart.ts"),
        ("It fails\nI only get: the storage bucket refused every attempt", "shop/storage.py"),
        (
            'Traceback (most recent call last):\n  File "/srv/x/shop/prices.py", line 2, in f\nTypeError: no',
            "shop/prices.py",
        ),
        ("TypeError: undefined\n    at f (/app/web/cart.ts:2:10)", "web/cart.ts"),
        ("panic: nil\n\ngoroutine 1 [running]:\nmain.round(0x0)\n\t/home/ci/web/cart.ts:2 +0x1d", "web/cart.ts"),
        ("which tests cover retry_upload", "tests/test_storage.py"),
        ("test_storage.py", "tests/test_storage.py"),
        ("test_retry_upload", "tests/test_storage.py"),
        ("docs/uploads.md", "docs/uploads.md"),
        ("Gemfile", "Gemfile"),
        ("how does it find tests to retry an upload", "shop/storage.py"),
        (
            "Uncaught Error: price in /a/web/cart.ts:2\nStack trace:\n#0 /a/shop/prices.py(2): round_price()\n#1 {main}",
            "web/cart.ts",
        ),
        (
            'E> Traceback (most recent call last):\nE>   File "C:\\a\\shop\\prices.py", line 2, in f\nE>     x\nE> OSError: upload',
            "shop/prices.py",
        ),
        ("TypeError: no price\n    at Cart.applyCoupon (node:internal/bundle:6012:20)", "web/cart.ts"),
        ("the docs on upload retries", "docs/uploads.md"),
        ("the user guide on upload retries", "docs/uploads.md"),
        ("where are uploads retried? The guide bar is gone", "shop/storage.py"),
    ],
)
def test_the_right_file_comes_first(reading, prompt, first):
    _, space = reading(FILES)
    assert space.fast_context(prompt=prompt).files[0] == first


@pytest.mark.parametrize("is_indexed", [False, True])
def test_words_in_any_script_count(reading, is_indexed):
    files = {
        "a.py": "def one():\n    # 计算订单的总价\n    pass\n",
        "b.py": "def two():\n    # 検証してからパスワードを保存する\n    pass\n",
        "c.py": "def three():\n    # Отправляет письмо покупателю\n    pass\n",
        "d.py": "def four():\n    # Berechnet die Größe\n    pass\n",
        "e.py": "def five():\n    # 사용자를 삭제한다\n    pass\n",
    }
    repo, space = reading({**FILES, **files})
    if is_indexed:
        time.sleep(0.03)
        cli("repo", "index", repo.name)
    prompts = [
        "订单总价不对",
        "パスワードが消える",
        "ПИСЬМА не доходят до покупателей",
        "falsche größe",
        "사용자 삭제 오류",
    ]
    for prompt, path in zip(prompts, files, strict=True):
        reply = space.fast_context(prompt=prompt)
        assert reply.files[0] == path
        assert reply.lines[2] == "2\t" + files[path].splitlines()[1]
        assert not reply.lines[0].isascii()


def test_commit_subjects_match_the_files_that_they_changed(reading):
    repo, space = reading(FILES)
    repo.commit({"shop/prices.py": FILES["shop/prices.py"] + "\n"}, "Stop losing a cent on invoices")
    repo.commit({".env": ""}, "Rotate the zebra key")
    assert space.fast_context(prompt="an invoice loses cents").files == ["shop/prices.py"]
    assert space.fast_context(prompt="zebra").files == []


def test_it_shows_the_function_and_not_the_top_of_the_file(reading):
    repo, space = reading(FILES)
    lines = space.fast_context(prompt="retry_upload gives up", max_files=1).lines
    assert sha(FILES["shop/storage.py"])[:16] in lines[0]
    assert "defines retry_upload" in lines[0]
    assert lines[1] == "451\tdef retry_upload(blob, attempts):"
    assert lines[-1].startswith("-- also: ")
    explained = cli("repo", "rank", repo.name, "retry_upload gives up")["files"][0]
    assert explained["path"] == "shop/storage.py"
    assert explained["signals"]["defines"] > 0


def test_it_keeps_to_one_page(reading):
    _, space = reading(
        {f"{number}.py": PADDING + f"# {number}" for number in range(14)},
        {"limits": {"page_lines": 40, "page_bytes": 2000}},
    )
    reply = space.fast_context(prompt="helper value", max_files=12)
    assert len(reply.lines) <= 40
    assert len(reply.text) <= 2000
    assert len(reply.files) > 3
    assert not reply.cursor


def test_a_skill_is_added_only_where_it_clearly_matches(reading):
    _, space = reading(FILES)
    assert "repository text" in space.fast_context(prompt="how do I make a release").ok
    assert "SKILL" not in space.fast_context(prompt="the new price is rounded wrongly").ok


def test_notes_come_only_from_the_same_policy_and_scope(reading):
    repo, space = reading(FILES)
    space.finish(
        outcome="completed", summary_markdown="# Findings\n\nUpload retries ignore the time limit.\n\nPrices are fine."
    )

    def last_line(**scope):
        return Agent().open(repo.name, **scope).fast_context(prompt="upload retries").lines[-1]

    assert last_line().endswith("unverified: Upload retries ignore the time limit.")
    assert "earlier note" not in last_line(scope_prefix="shop")
    cli("policy", "set", repo.name, "coding")
    assert "earlier note" not in last_line()


def test_a_word_in_backticks_counts_for_more(reading):
    _, space = reading({"a.py": "# walrus\n", "b.py": "# narwhal\n"})
    assert space.fast_context(prompt="the `walrus` and the narwhal").files[0] == "a.py"
    assert space.fast_context(prompt="the walrus and the `narwhal`").files[0] == "b.py"


def test_a_function_comes_before_the_header_that_declares_it(reading):
    _, space = reading({"odb.h": "int odb_read(int id);\n", "odb.c": "int odb_read(int id)\n{\n  return id + 1;\n}\n"})
    assert space.fast_context(prompt="odb_read returns the wrong id").files == ["odb.c", "odb.h"]


def test_a_java_trace_starts_at_its_cause_and_matches_packages(reading):
    _, space = reading({f"src/shop/util/{name}.java": f"class {name} {{}}\n" for name in ("Outer", "Cause", "Future")})
    trace = "Oops\n\tat shop.util.Outer.a(Outer.java:1)\nCaused by: Oops\n\tat java.base/java.util.Future.get(Future.java:1)"
    reply = space.fast_context(prompt=f"{trace}\n\tat shop.util.Cause.b(Cause.java:1)")
    assert [path.rpartition("/")[2] for path in reply.files] == ["Cause.java", "Outer.java", "Future.java"]
    assert reply.text.count("in the traceback") == 2


@pytest.mark.parametrize("prompt", ["storage.py on line 452", "storage.py line 452", "shop/storage.py#L452"])
def test_a_named_line_is_shown(reading, prompt):
    _, space = reading(FILES)
    assert space.fast_context(prompt=prompt).lines[1].startswith("451\t")


def test_a_file_or_class_that_is_asked_for_by_name_is_outlined(reading):
    members = "".join(f"  void step{n}() {{\n    go();\n  }}\n" for n in range(10))
    _, space = reading({"Decoder.java": "// Licence.\n" * 20 + f"class Decoder {{\n  Decoder() {{}}\n{members}}}\n"})
    for prompt in ("Decoder", "Decoder.java"):
        reply = space.fast_context(prompt=prompt)
        assert reply.lines[1] == "21\tclass Decoder {"
        assert reply.text.count("void step") == 10


def test_the_reason_names_only_words_that_the_file_contains(reading):
    _, space = reading(FILES)
    assert space.fast_context(prompt="CouponValidator").lines[0].endswith("mentions Coupon)")


def test_ipythons_frames_have_no_line_numbers_and_come_outermost_first():
    trace = "/a/outer.py in run(self)\n--> 12 self.go()\n/a/inner.py in go()\n--> 3 return value.part in other"
    file_names = [mention.parts[-1] for mention in mentions_in(trace) if mention.parts[0] == "a"]
    assert file_names == ["inner.py", "outer.py"]


def test_a_name_alone_leads_to_its_definition(reading):
    uses = "package a\n" + "".join(f"func matchHost{n}() {{\n  r.Matches(matches)\n}}\n" for n in range(5))
    _, space = reading({"matches.go": uses, "rule.go": "package a\nfunc (r Rule) Matches() {\n}\n"})
    assert space.fast_context(prompt="Matches").files == ["rule.go", "matches.go"]


def test_a_repository_too_large_to_parse_still_shows_the_right_function(reading, monkeypatch):
    monkeypatch.setattr(updating, "MAX_EAGERLY_PARSED_BYTES", 0)
    filler = "".join(f"int helper_{number}(void)\n{{\n\treturn choose_victim();\n}}\n\n" for number in range(400))
    wanted = "int choose_victim(void)\n{\n\treturn highest_badness;\n}\n\n"
    repo, space = reading({**{f"{number}.c": "int x;\n" for number in range(25)}, "oom.c": filler + wanted + filler})
    time.sleep(0.03)
    cli("repo", "index", repo.name)
    assert not view_of(registry.open_checkout(repo.record)).is_parsed("oom.c")
    expected = {f"{number}\t{line}" for number, line in enumerate(wanted.strip().splitlines(), 2001)}
    for prompt in ("Which victim has the highest badness?", "Where is choose_victim defined?"):
        assert expected <= set(space.fast_context(prompt=prompt).lines)
    assert "2001" in space.symbols(operation="definition", symbol="choose_victim").text


def test_much_chinese_prose_does_not_push_out_the_words_of_quoted_code(reading):
    _, space = reading({**FILES, "parser.py": "def parse(multipart, boundary):\n    pass\n"})
    prose = "".join(map(chr, range(0x4E00, 0x4EA0)))
    assert space.fast_context(prompt=f"上传失败\n{prose}\n```\nmultipart boundary\n```").files[0] == "parser.py"


def test_in_a_very_large_checkout_a_widespread_word_only_rescores_the_matches(reading, monkeypatch):
    files = {f"{number}.py": f"buffer = {number}\n" for number in range(10)}
    repo, _ = reading({**files, "both.py": "socket = buffer\n", "one.py": "socket = other\n"})
    time.sleep(0.03)
    cli("repo", "index", repo.name)

    def text_scores():
        return {
            file["path"]: file["signals"]["text"] for file in cli("repo", "rank", repo.name, "socket buffer")["files"]
        }

    exact = text_scores()
    assert exact["both.py"] > exact["one.py"] > exact["0.py"]
    monkeypatch.setattr(corpus, "_MAX_FULLY_SCORED_FILES", 5)
    monkeypatch.setattr(corpus, "_POSTINGS_BUDGET", 2)
    monkeypatch.setattr(corpus, "_MAX_MATCHES", 2)
    assert text_scores() == {path: score if path in ("both.py", "one.py") else 0 for path, score in exact.items()}
