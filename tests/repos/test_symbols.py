import re
import time

import pytest

from repos.parsing.languages import language_of
from repos.parsing.outline import outline
from tests.support.checkouts import FORGE_TOKEN
from tests.support.servers import cli

# Each defines Cart.total with a doc comment, calls it in checkout, and names it in a comment and a string.
SOURCES = {
    "a.py": 'class Cart:\n    def total(self,\n              tax):\n        """Adds up."""\n        return 0\ndef checkout(c):\n    # total\n    return c.total("total")\n',
    "a.js": "class Cart {\n  /** Adds up. */\n  total(tax) { return 0 }\n}\nconst checkout = (c) => {\n  // total\n  c.total('total') }\n",
    "a.ts": "export class Cart<T> {\n  /** Adds up. */\n  total(tax: T): number { return 0 }\n}\nfunction checkout(c: any) {\n  // total\n  c.total('total') }\n",
    "a.tsx": "class Cart {\n  // Adds up.\n  total(tax) { return <b>total</b> }\n}\nfunction checkout(c) {\n  c.total('total') }\n",
    "a.go": 'package a\ntype Cart struct{}\n// Adds up.\nfunc (c *Cart) total(tax string) int { return 0 }\nfunc checkout(c Cart) {\n  // total\n  c.total("total") }\n',
    "a.rs": 'struct Cart<T>(T);\nimpl<T> Cart<T> {\n  /// Adds up.\n  fn total(&self, tax: &str) {}\n}\nfn checkout(c: Cart<u8>) {\n  // total\n  c.total("total") }\n',
    "A.java": 'class Cart {\n  /** Adds up. */\n  @Override\n  int total(String tax) { return 0; }\n  void checkout() {\n    // total\n    total("total"); }\n}\n',
    "cart.c": '/* Adds up. */\nstatic char *total(char *tax) { return 0; }\nvoid checkout(void) {\n  // total\n  total("total"); }\n',
    "a.cpp": 'namespace shop {\n// Adds up.\nint &Cart::total(char *tax) { return x; }\nvoid checkout(Cart c) {\n  // total\n  c.total("total"); }\n}\n',
    "A.cs": 'class Cart {\n  /// Adds up.\n  int total(string tax) { return 0; }\n  void checkout() {\n    // total\n    total("total"); }\n}\n',
    "a.rb": "class Cart\n  # Adds up.\n  def total(tax)\n  end\nend\ndef checkout(c)\n  # total\n  c.total('total')\nend\n",
    "a.php": "<?php\nclass Cart {\n  /** Adds up. */\n  function total($tax) {}\n}\nfunction checkout($c) {\n  // total\n  $c->total('total'); }\n",
}


@pytest.mark.parametrize("name", SOURCES)
def test_each_language(reading, name):
    repo, space = reading({name: SOURCES[name]})

    def answers():
        asked = [
            ("outline", None),
            ("definition", "Cart.total"),
            ("search", "OTA"),
            ("references", "total"),
            ("hover", "Cart::total"),
        ]
        return [
            space.symbols(operation=operation, symbol=symbol, path=None if symbol else name).lines[1:]
            for operation, symbol in asked
        ]

    outline, definition, search, references, hover = scanned = answers()
    assert len(definition) == 1 and "total(" in definition[0] and definition == search
    assert definition[0] in outline and any("checkout, lines" in row for row in outline)
    assert [re.search(r"\[(\w+).*?(checkout)?\]$", row).groups() for row in references] == [
        ("definition", None),
        ("in", "checkout"),
    ]
    assert "Adds up." in str(hover) and "tax" in str(hover) and "checkout" not in str(hover)
    assert space.symbols(operation="definition", symbol="Basket.total").text.startswith("-- no matches")
    time.sleep(0.03)
    cli("repo", "index", repo.name)
    assert answers() == scanned


def test_a_line_picks_the_symbol(reading):
    _, space = reading({"a.py": SOURCES["a.py"], "notes.txt": "total"})
    assert space.symbols(operation="definition", path="a.py", line=8).lines[1].startswith("2:")
    assert (
        space.symbols(operation="hover").code
        == space.symbols(operation="outline", path="notes.txt").code
        == "INVALID_ARGUMENT"
    )


def test_a_package_may_qualify_what_it_exports(reading):
    _, space = reading({"src/_shop/carts.py": SOURCES["a.py"], "a.go": SOURCES["a.go"]})
    for name in ("shop.checkout", "shop.Cart.total", "(*Cart).total"):
        assert len(space.symbols(operation="definition", symbol=name).files) == 2


def test_the_policy_and_masking_apply(reading):
    files = {"a.py": f"KEY = '{FORGE_TOKEN}'\n", "private/b.py": "def hidden(): KEY\n"}
    _, space = reading(files, {"read": {"include": ["**"], "exclude": ["private"]}})
    seen = "".join(
        space.symbols(operation=operation, symbol="KEY").ok for operation in ("definition", "references", "hover")
    )
    assert "[secret masked]" in seen and FORGE_TOKEN not in seen and "private" not in seen
    assert space.symbols(operation="search", symbol="hidden").files == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.cs", "namespace Shop.Sales;\nclass Cart {}\n"),
        ("a.php", "<?php\nnamespace Old;\nclass Cart {}\nnamespace Shop\\Sales;\nclass Cart {}\n"),
    ],
)
def test_a_namespace_statement_qualifies_what_follows(path, text):
    *others, last = [each.qualified for each in outline(language_of(path), text) if each.name == "Cart"]
    assert last == "Shop.Sales.Cart" and others == ["Old.Cart"] * path.endswith("php")


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (
            "a.py",
            "try:\n    a, b = 1, 2\nfinally:\n    pass\ntype T = int\nclass C:\n    x = 1\n    def f(self):\n        y = 2\n",
            "variable a, variable b, type T, class C, field C.x, method C.f",
        ),
        (
            "a.js",
            "const B = require('b')\nconst n = 1\nclass A { #hid() {}\n [kRun](x) {} }\nfunction $init() {}\n",
            "variable n, class A, method A.#hid, method A.kRun, function $init",
        ),
        (
            "a.go",
            "package a\nconst A, B = 1, 2\ntype T struct { X, Y int }\n",
            "constant A, constant B, type T, field T.X, field T.Y",
        ),
        (
            "a.rs",
            "struct S { n: u8 }\nimpl<'a> T for &'a mut S { fn go(self) {} }\n",
            "struct S, field S.n, impl S, method S.go",
        ),
        (
            "a.h",
            "GIT_EXTERN(const char *) name_of(int id);\nclass API_EXPORT W : public B {\n T& get();\n const T* at() const;\n void draw() { Guard lock(mu); }\n};\n",
            "declaration name_of, class W, declaration W.get, declaration W.at, method W.draw",
        ),
        ("a.rb", "class S\n  attr_reader :low, :high\n  puts :no\nend\n", "class S, field S.low, field S.high"),
        ("a.php", "<?php\nclass I { protected $dry = false; }\n", "class I, field I.dry"),
        ("a.cs", "class C { public event Handler Done; }\n", "class C, field C.Done"),
    ],
)
def test_less_usual_definitions(path, text, expected):
    assert ", ".join(f"{each.kind} {each.qualified}" for each in outline(language_of(path), text)) == expected


def test_a_name_may_be_given_as_it_was_pasted(reading):
    files = {
        "A.java": "class Outer<V> {\n  class Inner {\n    void run(int n) {}\n  }\n}\n",
        "a.js": "class A {\n  #stop() {}\n  stop() { this.#stop() }\n  #hid() {}\n}\n",
        "a.php": "<?php\nclass I {\n  protected $dry;\n  function f() { return $this->dry; }\n}\n",
    }
    _, space = reading(files)
    lines = lambda operation, name: [
        row.partition(":")[0] for row in space.symbols(operation=operation, symbol=name).lines[1:]
    ]
    asked = {"Outer$Inner.run(int n)": "3", "Outer<V>": "1", "class Outer": "1", "Inner#run": "3", "I::$dry": "3"}
    asked |= {"#stop": "2", "A.#stop": "2", "stop": "3", "hid": "4"}
    assert {name: "".join(lines("definition", name)) for name in asked} == asked
    assert (lines("references", "#stop"), lines("references", "$dry")) == (["2", "3"], ["3", "4"])


def test_a_qualifier_or_a_path_is_not_dropped_silently(reading):
    headers = "class HeadersList { append() {} }\nclass Headers { append() {} }\n"
    _, space = reading({"headers.js": headers, "flags.go": "package flags\nconst Grace = 1\n"})
    assert [row[:2] for row in space.symbols(operation="definition", symbol="Headers.append").lines[1:]] == ["2:"]
    assert not space.symbols(operation="definition", symbol="Config.Grace").files
    assert "elsewhere" in space.symbols(operation="definition", symbol="Grace", path="headers.js").lines[0]


def test_references_in_macros_are_code_only(reading):
    text = '#define A(x) repaint(x)\n#define B "paint it"\n#define C(x) paint(x)\nMY_API(int) paint(int x);\n'
    _, space = reading({"a.c": text, "big.c": "int paint;\n" + "\n" * (1 << 20)})
    *rows, note = space.symbols(operation="references", symbol="paint").lines[1:]
    assert [row[:2] for row in rows] == ["3:", "4:"] and note == "-- not parsed, over 1 MiB: big.c"
    assert space.symbols(operation="references", symbol="MY_API").lines[1].startswith("4:")


def test_hover_keeps_a_long_comments_summary_and_a_docstring_after_a_comment(reading):
    java = "/**\n * The summary.\n" + " * More.\n" * 60 + " */\nclass Long {}\n"
    python = 'def f(end=")",\n      other=1):\n    # noqa\n    """Does it."""\n    return 1\n'
    _, space = reading({"A.java": java, "a.py": python})
    shown = space.symbols(operation="hover", symbol="Long").ok
    assert "The summary." in shown and "-- cut: 23 more lines" in shown
    assert space.symbols(operation="hover", symbol="f").lines[-1] == '4:    """Does it."""'
