"""What counts as a definition in each language. In a query, the outer capture's name is the kind."""

import importlib
from dataclasses import dataclass
from functools import cached_property

import tree_sitter


@dataclass(frozen=True)
class Language:
    name: str
    extensions: str
    patterns: str
    grammar: str = "language"

    @cached_property
    def syntax(self) -> tree_sitter.Language:
        return tree_sitter.Language(getattr(importlib.import_module(f"tree_sitter_{self.name}"), self.grammar)())

    @cached_property
    def query(self) -> tree_sitter.Query:
        return tree_sitter.Query(self.syntax, self.patterns)

    def parse(self, source: bytes) -> tree_sitter.Tree:
        return tree_sitter.Parser(self.syntax).parse(source)


def _named(**kinds: str) -> str:
    """For the node types that have a name field."""
    return "".join(f"({node} name: (_) @name) @{kind}\n" for kind, nodes in kinds.items() for node in nodes.split())


_PYTHON = (
    _named(function="function_definition", type="class_definition").replace("@type", "@class")
    + """
(module (expression_statement (assignment left: (identifier) @name) @variable))
(class_definition body: (block (expression_statement (assignment left: (identifier) @name) @field)))
"""
)
_SCRIPT = (
    _named(function="function_declaration generator_function_declaration", method="method_definition")
    + """
(class_declaration name: (_) @name) @class
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]) @function
(variable_declarator name: (identifier) @name value: (class)) @class
(pair key: (property_identifier) @name value: [(arrow_function) (function_expression)]) @method
(assignment_expression left: (member_expression property: (_) @name)
    right: [(arrow_function) (function_expression)]) @function
(program (_ (variable_declarator name: (identifier) @name) @variable))
(export_statement (_ (variable_declarator name: (identifier) @name) @variable))
"""
)
_TYPESCRIPT = (
    _SCRIPT
    + _named(
        interface="interface_declaration",
        type="type_alias_declaration",
        enum="enum_declaration",
        module="internal_module",
        method="method_signature abstract_method_signature",
        declaration="function_signature",
        field="public_field_definition",
    )
    + "(abstract_class_declaration name: (_) @name) @class"
)
_GO = (
    _named(function="function_declaration", method="method_elem", type="type_spec type_alias", constant="const_spec")
    + """
(method_declaration receiver: (parameter_list (_ type: (_) @owner)) name: (_) @name) @method
(source_file (var_declaration [(var_spec name: (_) @name) (var_spec_list (var_spec name: (_) @name))] @variable))
"""
)
_RUST = (
    _named(
        function="function_item function_signature_item",
        struct="struct_item union_item",
        enum="enum_item",
        trait="trait_item",
        type="type_item",
        module="mod_item",
        macro="macro_definition",
        constant="const_item static_item enum_variant",
    )
    + "(impl_item type: (_) @name) @impl"
)
_JAVA = (
    _named(
        interface="interface_declaration annotation_type_declaration",
        enum="enum_declaration",
        record="record_declaration",
        method="method_declaration constructor_declaration",
        constant="enum_constant",
    )
    + """
(class_declaration name: (_) @name) @class
(field_declaration declarator: (variable_declarator name: (_) @name)) @field
"""
)
_C = (
    _named(macro="preproc_def preproc_function_def", constant="enumerator")
    + """
(function_definition declarator: (_) @name) @function
(type_definition declarator: (_) @name) @type
(struct_specifier name: (_) @name body: (_)) @struct
(union_specifier name: (_) @name body: (_)) @struct
(enum_specifier name: (_) @name body: (_)) @enum
(declaration declarator: [(function_declarator)
    (pointer_declarator declarator: (function_declarator))] @name) @declaration
(translation_unit (declaration declarator: (init_declarator declarator: (_) @name)) @variable)
"""
)
_CPP = (
    _C
    + _named(module="namespace_definition", type="alias_declaration")
    + """
(class_specifier name: (_) @name body: (_)) @class
(field_declaration declarator: (function_declarator) @name) @declaration
"""
)
_C_SHARP = (
    _named(
        interface="interface_declaration",
        struct="struct_declaration",
        enum="enum_declaration",
        record="record_declaration",
        type="delegate_declaration",
        module="namespace_declaration file_scoped_namespace_declaration",
        method="method_declaration constructor_declaration local_function_statement",
        property="property_declaration",
        constant="enum_member_declaration",
    )
    + """
(class_declaration name: (_) @name) @class
(field_declaration (variable_declaration (variable_declarator name: (_) @name))) @field
"""
)
_RUBY = (
    _named(method="method singleton_method", module="module")
    + "(class name: (_) @name) @class (assignment left: (constant) @name) @constant"
)
_PHP = (
    _named(
        function="function_definition",
        method="method_declaration",
        interface="interface_declaration",
        trait="trait_declaration",
        module="namespace_definition",
        enum="enum_declaration",
    )
    + "(class_declaration name: (_) @name) @class (const_element . (name) @name) @constant"
)

_LANGUAGES = (
    Language("python", "py pyi", _PYTHON),
    Language("javascript", "js jsx mjs cjs", _SCRIPT + "(field_definition property: (_) @name) @field"),
    Language("typescript", "ts mts cts", _TYPESCRIPT, "language_typescript"),
    Language("typescript", "tsx", _TYPESCRIPT, "language_tsx"),
    Language("go", "go", _GO),
    Language("rust", "rs", _RUST),
    Language("java", "java", _JAVA),
    Language("c", "c", _C),
    # A .h file may be either, and the C++ grammar reads nearly all C.
    Language("cpp", "h cc cpp cxx hh hpp hxx", _CPP),
    Language("c_sharp", "cs", _C_SHARP),
    Language("ruby", "rb rake", _RUBY),
    Language("php", "php", _PHP, "language_php"),
)
_BY_EXTENSION = {extension: language for language in _LANGUAGES for extension in language.extensions.split()}

SUPPORTED = "Python, JavaScript, TypeScript, Go, Rust, Java, C, C++, C#, Ruby and PHP"


def language_of(path: str) -> Language | None:
    return _BY_EXTENSION.get(path.rpartition(".")[2].lower())
