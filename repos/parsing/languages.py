"""What counts as a definition in each language. In a query, the outer capture's name is the kind."""

import importlib
import re
from dataclasses import dataclass
from functools import cached_property

import tree_sitter

# Export macros, which no grammar can read: API(int) name(…), and class API Name {.
_AROUND_A_TYPE = re.compile(
    rb"(?m)^([A-Z]\w{0,40}_[A-Z_]{1,40}\()([\w *]{1,80})\)(?=\s{1,8}\*{0,2}(?![A-Z0-9_]+\b)\w+ ?\()"
)
_BEFORE_A_NAME = re.compile(rb"\b(class |struct )([A-Z][A-Z0-9_]{2,60})(?= \w{1,80}(?: final)?\s{0,8}[:{])")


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
        return tree_sitter.Parser(self.syntax).parse(self.blank_export_macros(source))

    def blank_export_macros(self, source: bytes) -> bytes:
        """With spaces for what would derail the parser, so that every offset holds."""
        if self.name not in ("c", "cpp"):
            return source
        source = _AROUND_A_TYPE.sub(lambda found: b" " * len(found[1]) + found[2] + b" ", source)
        return _BEFORE_A_NAME.sub(lambda found: found[1] + b" " * len(found[2]), source)


def _named(**kinds: str) -> str:
    """For the node types that have a name field."""
    return "".join(f"({node} name: (_) @name) @{kind}\n" for kind, nodes in kinds.items() for node in nodes.split())


_PYTHON = (
    _named(function="function_definition", type="class_definition").replace("@type", "@class")
    + """
(expression_statement (assignment left: [(identifier) @name (pattern_list (identifier) @name)]) @variable)
(type_alias_statement left: (type [(identifier) @name (generic_type (identifier) @name)])) @type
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
(program (_ (variable_declarator name: (identifier) @name) @variable) (#not-match? @variable "^[^=]*= *require[(]"))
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
    _named(function="function_declaration", method="method_elem", type="type_spec type_alias")
    + """
(const_spec (identifier) @name) @constant
(field_declaration (field_identifier) @name) @field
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
        field="field_declaration",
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
(field_declaration declarator: [(function_declarator) (pointer_declarator (function_declarator))
    (reference_declarator (function_declarator))] @name) @declaration
(declaration declarator: (reference_declarator (function_declarator)) @name) @declaration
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
        property="property_declaration event_declaration",
        constant="enum_member_declaration",
    )
    + """
(class_declaration name: (_) @name) @class
(field_declaration (variable_declaration (variable_declarator name: (_) @name))) @field
(event_field_declaration (variable_declaration (variable_declarator name: (_) @name))) @field
"""
)
_RUBY = (
    _named(method="method singleton_method", module="module")
    + """
(class name: (_) @name) @class
(assignment left: (constant) @name) @constant
((call method: (identifier) arguments: (argument_list (simple_symbol) @name)) @field (#match? @field "^attr_"))
"""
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
    + """
(class_declaration name: (_) @name) @class
(const_element . (name) @name) @constant
(property_declaration (property_element (variable_name (name) @name))) @field
"""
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
