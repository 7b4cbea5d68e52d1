"""The tree-sitter queries that find definitions in each language.

In each pattern, @name captures the defined name, and @owner the receiver of a Go method. The remaining capture
spans the whole definition, and its name is the symbol's kind.
"""


def _named(**kinds: str) -> str:
    """Returns patterns for node types that have a name field. Each keyword is a kind, and lists its node types."""
    return "".join(f"({node} name: (_) @name) @{kind}\n" for kind, nodes in kinds.items() for node in nodes.split())


PYTHON = (
    _named(function="function_definition")
    + """
(class_definition name: (_) @name) @class
(expression_statement (assignment left: [(identifier) @name (pattern_list (identifier) @name)]) @variable)
(type_alias_statement left: (type [(identifier) @name (generic_type (identifier) @name)])) @type
"""
)
_ECMASCRIPT = (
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
JAVASCRIPT = _ECMASCRIPT + "(field_definition property: (_) @name) @field"
TYPESCRIPT = (
    _ECMASCRIPT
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
GO = (
    _named(function="function_declaration", method="method_elem", type="type_spec type_alias")
    + """
(const_spec (identifier) @name) @constant
(field_declaration (field_identifier) @name) @field
(method_declaration receiver: (parameter_list (_ type: (_) @owner)) name: (_) @name) @method
(source_file (var_declaration [(var_spec name: (_) @name) (var_spec_list (var_spec name: (_) @name))] @variable))
"""
)
RUST = (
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
JAVA = (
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
C = (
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
CPP = (
    C
    + _named(module="namespace_definition", type="alias_declaration")
    + """
(class_specifier name: (_) @name body: (_)) @class
(field_declaration declarator: [(function_declarator) (pointer_declarator (function_declarator))
    (reference_declarator (function_declarator))] @name) @declaration
(declaration declarator: (reference_declarator (function_declarator)) @name) @declaration
"""
)
C_SHARP = (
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
RUBY = (
    _named(method="method singleton_method", module="module")
    + """
(class name: (_) @name) @class
(assignment left: (constant) @name) @constant
((call method: (identifier) arguments: (argument_list (simple_symbol) @name)) @field (#match? @field "^attr_"))
"""
)
PHP = (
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
