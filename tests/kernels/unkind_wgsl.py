"""Rewrites WGSL as a GPU's compiler may: it fuses products with sums, and divides by reciprocals.

WGSL's expressions are nearly Python's, so `ast` finds their parts.
"""

import ast
import functools
import re

from reftorch_webgpu import library

# Lavapipe rounds twice even in `fma`. In float64 a product of two float32 numbers is exact.
HELPERS = """
fn fused(a: f32, b: f32, c: f32) -> f32 { return f32(f64(a) * f64(b) + f64(c)); }

fn reciprocal(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(1.0 / x) | unknown_zero); }
"""
STATEMENT = re.compile(r"(?P<head>(?:(?P<kind>let|var) (?P<name>\w+)[^=;]*| )= |return )([^;]+);")
FLOAT_FUNCTIONS = {"f32", "bitcast_f32_", "sqrt", "round"} | {
    name for name, text in library.definitions().items() if ") -> f32 {" in text
}


def rewritten(source):
    return "\n\n".join([HELPERS, *map(_rewritten_paragraph, source.split("\n\n"))])


@functools.cache
def _rewritten_paragraph(text):
    return STATEMENT.sub(Function(text).rewrite, text) if "fn " in text else text


def _as_python(expression):
    """Python of the same length, so that a node's columns hold for the WGSL too."""
    text = expression.replace("\n", " ").replace("&&", "& ").replace("||", "| ")
    text = text.replace("*(&", "~(~").replace("(&", "(~")  # pointers
    text = re.sub(r"(\w)<([\w, ]+)>\(", lambda m: f"{m[1]}_{re.sub('[, ]', '_', m[2])}_(", text)
    text = re.sub(r"\b0x1p-?\d+f?", lambda m: "1.".ljust(len(m[0]), "0"), text)
    text = re.sub(r"\b(0x[0-9a-f]+|\d+)u\b", r"\1 ", text)
    return re.sub(r"!(?!=)", "~", text)


def _is(node, operator):
    return isinstance(node, ast.BinOp) and isinstance(node.op, operator)


class Function:
    """What is known, statement by statement, about the names in one WGSL function."""

    def __init__(self, text):
        self.floats = set(re.findall(r"(\w+): (?:f32|Pair|array<f32)", text))
        self.variables = set(re.findall(r"var(?:<[^>]*>)? (\w+)", text))
        self.products = {}  # the factors of each constant that is a product
        self.expression = ""

    def rewrite(self, statement):
        self.expression, name = statement[4], statement["name"]
        tree = ast.parse(_as_python(self.expression), mode="eval").body
        self.products.pop(name, None)
        if name and ":" not in statement["head"] and self.is_float(tree):
            self.floats.add(name)
        is_steady = self.variables.isdisjoint(re.findall(r"\w+", self.expression))
        if statement["kind"] == "let" and is_steady and (factors := self.factors(tree)):
            self.products[name] = factors
        before, after = self.expression[: tree.col_offset], self.expression[tree.end_col_offset :]
        return f"{statement['head']}{before}{self.spelt(tree)}{after};"

    def is_float(self, node):
        match node:
            case ast.Constant(value):
                return isinstance(value, float)
            case ast.Name(name):
                return name in self.floats
            case ast.Call(ast.Name("select"), [inner, *_]):
                return self.is_float(inner)
            case ast.Call(ast.Name(name)):
                return name in FLOAT_FUNCTIONS
            case ast.Attribute(inner) | ast.Subscript(inner) | ast.UnaryOp(ast.USub(), inner):
                return self.is_float(inner)
            case ast.BinOp(left, _, right):
                return self.is_float(left) or self.is_float(right)
        return False

    def factors(self, node, is_float=False):
        """The two factors of a float that is a product or a quotient, or else None."""
        if isinstance(node, ast.Name):
            return self.products.get(node.id)
        if not _is(node, (ast.Mult, ast.Div)) or not (is_float or self.is_float(node)):
            return None
        if _is(node, ast.Mult):
            return self.spelt(node.left), self.spelt(node.right)
        if isinstance(node.left, ast.Constant) and isinstance(node.right, ast.Constant):
            return None  # which is worked out when compiling
        return self.spelt(node.left), f"reciprocal({self.spelt(node.right)})"

    def spelt(self, node):
        if _is(node, (ast.Add, ast.Sub)):
            sign = "-" * _is(node, ast.Sub)
            if factors := self.factors(node.left, self.is_float(node)):
                return f"fused({factors[0]}, {factors[1]}, {sign}({self.spelt(node.right)}))"
            if factors := self.factors(node.right, self.is_float(node)):
                return f"fused({sign}({factors[0]}), {factors[1]}, {self.spelt(node.left)})"
        if _is(node, ast.Div) and (factors := self.factors(node)):
            return f"(({factors[0]}) * {factors[1]})"
        text, at = "", node.col_offset
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                text += self.expression[at : child.col_offset] + self.spelt(child)
                at = child.end_col_offset
        return text + self.expression[at : node.end_col_offset]
