"""Notebooks are read, searched and edited by cell, and as JSON by clients that were written for that."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.refusal import Refusal
from policies.rules.masking import MASK
from repos.checkout.formats import open_document
from repos.checkout.notebooks.notebook import Notebook
from repos.checkout.registry import open_checkout
from repos.edits.replacing import replace_text
from repos.index.updating import update_index
from tests.support.agents import sha
from tests.support.checkouts import CLOUD_KEY
from tests.support.drafts import land, open_draft
from tests.support.media import code, markdown, notebook, printed

BASE64 = "iVBORw0K" * 100
PLOT = {"data": {"image/png": BASE64, "text/plain": ["<Figure>"]}, "metadata": {}, "output_type": "display_data"}
CELLS = (markdown("# Títle"), code('total = 1\nprint("total", total)', printed("total 1\n")), code("plot()", PLOT))
STORED = notebook(*CELLS)
SHOWN = """\
# %% [cell 1] markdown
# Títle
# %% [cell 2] code
total = 1
print("total", total)
#> total 1
# %% [cell 3] code
plot()
#> <Figure>
#> [folded: image/png]
"""


def opened(stored):
    return open_document("a.ipynb", stored.encode(errors="surrogatepass"), masked=True, charset=None)


def edited(stored, old, new, everywhere=False):
    data, _ = replace_text(opened(stored).form_for(old, new), old, new, everywhere=everywhere)
    return data.decode()


def summary(stored):
    cells = json.loads(stored)["cells"]
    return [
        (cell["id"][:2], cell["cell_type"], "".join(cell["source"]), len(cell.get("outputs", ()))) for cell in cells
    ]


def test_long_outputs_and_base64_are_folded():
    assert opened(STORED).text == SHOWN
    error = {"ename": "E", "evalue": "bad", "output_type": "error", "traceback": ["\x1b[31mE\x1b[0m: bad"]}
    long = printed("".join(f"row {number}\n" for number in range(500)) + "x y" * 200)
    stored = notebook(markdown(f"![a](data:image/png;base64,{BASE64}) see"), code("", long, error))
    text = opened(stored).text
    assert "base64,[folded data 1]) see" in text and "#> [folded: 472 lines]" in text
    assert text.endswith("[folded: 300 characters]\n#> E: bad\n")
    assert edited(stored, "see", "look") == stored.replace("see", "look")


@pytest.mark.parametrize(
    "stored",
    [
        STORED,
        STORED.replace("\n", "\r\n"),
        notebook(*CELLS, indent="\t"),
        notebook(*CELLS, indent=None, ensure_ascii=True),
    ],
    ids=["jupyter", "crlf", "tabs", "one line"],
)
def test_an_edit_changes_no_other_byte(stored):
    assert edited(stored, "total = 1", "total = 2") == stored.replace("total = 1", "total = 2")
    assert edited(stored, "# Títle", "# Títles") == stored.replace("tle", "tles")
    added = edited(stored, "# %% [cell 2]", "# %% [cell] code\nimport os\n# %% [cell 2]")
    assert edited(added, "# %% [cell 2] code\nimport os\n", "") == stored


def test_cells_are_added_removed_retyped_and_cleared():
    first, second, third = summary(STORED)
    added = summary(edited(STORED, "total)\n", "total)\n# %% [cell 3] markdown\nNew\n"))
    assert [added[0], added[1], added[3]] == [first, second, third] and added[2][1:] == ("markdown", "New", 0)
    assert summary(edited(STORED, "# %% [cell 3] code\nplot()\n", "")) == [first, second]
    assert summary(edited(STORED, "#> total 1\n", ""))[1] == (*second[:3], 0)
    retyped = json.loads(edited(STORED, "[cell 3] code", "[cell 3] markdown"))["cells"][2]
    assert retyped == {**markdown("plot()"), "id": "c3"}
    renamed = edited(STORED, "total", "count", everywhere=True)
    assert renamed.count("count") == STORED.count("count") + 3 and "total 1" in renamed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("#> total 1", "#> total 2"),
        ("# %% [cell 1] markdown\n", ""),
        ("3] code", "3] python"),
        ("#> total 1", "#> total 1\nx"),
    ],
)
def test_an_edit_that_makes_no_notebook_is_refused(old, new):
    with pytest.raises(Refusal, match="valid notebook"):
        edited(STORED, old, new)


def test_a_refusal_names_what_is_particular_to_a_notebook(coding):
    repo, space = coding({"a.ipynb": STORED})
    assert "heading without the number" in space.edit("a.ipynb", "# %% [cell] code\nplot()", "").text
    old_hash = space.hash_of("a.ipynb")
    emptied = space.write_file(path="a.ipynb", content="{}", expected_sha256=old_hash)
    assert "a valid notebook: it is not in version 4" in emptied.text
    assert "cell 1 lacks" in space.write_file(path="b.ipynb", content='{"cells": [{"cell_type": "code"}]}').text
    assert space.write_file(path="b.ipynb", content='{"nbformat": 3, "worksheets": []}').ok
    repo.write({"a.ipynb": STORED.replace("Python 3", "Python 4")})
    assert "only metadata" in space.edit("a.ipynb", "plot", "draw", expected_sha256=old_hash).text


@pytest.mark.parametrize("source", ['password = (\n    "hunter2"\n)', 'é = os.getenv("PASSWORD", "hunter2")'])
def test_a_merge_conflict_uncovers_no_secret(coding, source):
    stored = notebook(code(f"x = 1\n{source}"), ensure_ascii=True)
    repo, space = coding({"a.ipynb": stored})
    repo.write(
        {"a.ipynb": stored.replace('    "x = 1\\n",\n', '<<<<<<< HEAD\n    "x = 2\\n",\n=======\n>>>>>>> side\n')}
    )
    shown = space.read_file(path="a.ipynb").ok
    assert "not shown by cell" in shown and '\\"[secret masked]\\"' in shown
    assert "hunter2" not in shown + space.git_diff().ok + space.grep(pattern="hunter").ok
    assert space.edit("a.ipynb", "password" if "password" in source else "PASSWORD", "word").code == "FORBIDDEN"


def test_the_tools_work_by_cell_in_a_draft_and_at_a_ref(project):
    repo = project({"a.ipynb": STORED, "same.json": STORED, **{f"0/{n}.txt": "filler" for n in range(40)}}, "coding")
    for is_indexed in (False, True):
        space = open_draft(repo, f"fix{int(is_indexed)}")
        assert space.grep(pattern='^print\\("total"').lines[1:] == ['5:print("total", total)']
        assert "folded" in space.grep(pattern="iVBOR", glob="*.ipynb").text
        time.sleep(0.03)
        update_index(open_checkout(repo.record))
    assert "a notebook of 3 cells" in space.read_file(path="a.ipynb").lines[0]
    diff = space.edit("a.ipynb", "# %% [cell 2]", "# %% [cell] code\nimport os\n# %% [cell 2]").json["diff"]
    assert sorted(line for line in diff.split("\n")[3:] if line[0] in "+-") == ["+# %% [cell] code", "+import os"]
    assert space.apply_patch(patch="*** Begin Patch\n*** Update File: a.ipynb\n-plot()\n+draw()\n*** End Patch").ok
    assert "+draw()" in space.git_diff().lines
    assert space.read_file(path="a.ipynb", ref="HEAD").lines[8] == "8\tplot()"
    assert space.write_file(path="b.ipynb", content="# %% [cell] code\nx = 1\n").ok
    land(repo, "apply", task="fix1")
    assert [cell[2] for cell in summary((repo / "a.ipynb").read_text())][1::2] == ["import os", "draw()"]
    assert summary((repo / "b.ipynb").read_text())[0][1:] == ("code", "x = 1", 0)


def test_edits_of_the_json_keep_working(coding):
    repo, space = coding({"a.ipynb": STORED, "broken.ipynb": STORED[:-9]})
    expected = STORED
    for old, new in [
        ('"name": "python3"', '"name": "ir"'),
        ("total = 1", 'total = \\"1\\"'),
        ('"plot()"', '"a\\n",\n"b"'),
    ]:
        assert space.edit("a.ipynb", old, new, expected_sha256=sha(expected)).ok
        expected = expected.replace(old, new)
        assert (repo / "a.ipynb").read_text() == expected
    assert space.apply_patch(
        patch='--- a/a.ipynb\n+++ b/a.ipynb\n@@\n- "nbformat_minor": 5\n+ "nbformat_minor": 6\n'
    ).ok
    assert '+ "nbformat_minor": 7' in space.edit("a.ipynb", 'minor": 6', 'minor": 7').json["diff"]
    assert "valid notebook" in space.edit("a.ipynb", '"nbformat": 4,', '"nbformat": 4').text
    assert "not valid JSON" in space.write_file(path="b.ipynb", content="print(1)").text
    assert space.write_file(path="a.ipynb", content=STORED, expected_sha256=space.hash_of("a.ipynb")).ok
    assert (repo / "a.ipynb").read_text() == STORED
    assert "not shown by cell, because it is not valid JSON" in space.read_file(path="broken.ipynb").lines[0]


def test_secrets_stay_masked_in_both_forms(coding):
    def with_secret(password):
        coloured = printed(f'password \x1b[1m=\x1b[0m "{password}"\n')
        return notebook(code(f'x = 1\npassword = (\n  "{password}")'), code(CLOUD_KEY, coloured), code("y = 1"))

    stored = with_secret("hunter2")
    document = opened(stored)
    assert document.text.count(MASK) == 3 and "hunter2" not in document.text + document.as_stored.text
    assert document.sha256 == opened(with_secret("hunter33")).sha256
    assert json.loads(document.masked_bytes())

    repo, space = coding({"a.ipynb": stored})
    assert space.edit("a.ipynb", '\\"hunter', "x").text == space.edit("a.ipynb", '\\"hunted', "x").text
    refused = [
        space.edit("a.ipynb", "password = (", "word = ("),
        space.edit("a.ipynb", '"password = (\\n",', '"word = (\\n",'),
        space.edit("a.ipynb", '"nbformat": 4,', '"nbformat": 3,'),
        space.write_file(path="a.ipynb", content=STORED, expected_sha256=document.sha256),
        space.apply_changes(
            changes=[{"op": "move", "path": "a.ipynb", "to": "a.json", "expected_sha256": document.sha256}]
        ),
    ]
    assert {reply.code for reply in refused} == {"FORBIDDEN"}
    assert space.edit("a.ipynb", "x = 1", "x = 2").ok and space.edit("a.ipynb", '"y = 1"', '"y = 2"').ok
    assert (repo / "a.ipynb").read_text() == stored.replace(" = 1", " = 2")


@pytest.mark.parametrize(
    "stored",
    ["[" * 100_000, '{"cells": [' + "[]," * 1_000_000, '{"cells": [1]}', '{"cells": [], "cells": []}', "{} x"],
    ids=range(5),
)
def test_what_is_no_notebook_is_plain_text(stored):
    assert opened(stored).label.startswith("not shown by cell")


pieces = st.sampled_from(
    ["\n", "\r", "\r\n", "\\", '"', "#> ", "# %% [cell 1] code", "é", "😀", "\0", "\ud800", "a", " "]
)
sources = st.lists(pieces, max_size=8).map("".join)
json_values = st.recursive(
    st.none() | st.integers() | sources,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["text", "data", "ename", "traceback", "text/plain"]), inner, max_size=3)
    ),
    max_leaves=6,
)
cells = st.builds(lambda source, outputs: {**code(""), "source": source, "outputs": outputs}, sources, json_values)


@given(st.lists(cells, max_size=3), sources, st.sampled_from([None, 0, 2]), st.integers(0, 400))
def test_any_notebook_survives_a_round_trip_and_any_damage(cell_list, addition, indent, cut):
    stored = notebook(*cell_list, indent=indent, ensure_ascii=True)
    document = opened(stored)
    assert isinstance(document, Notebook)
    assert document.json_for(document.raw_text) == stored
    new_cell = opened(notebook(code(addition), ensure_ascii=True)).raw_text.replace("[cell 1]", "[cell]", 1)
    *kept, added = json.loads(document.json_for(document.raw_text + new_cell))["cells"]
    assert kept == json.loads(stored)["cells"] and "".join(added["source"]) == addition
    assert opened(stored[:cut] + stored[cut + 1 :]).text is not None
