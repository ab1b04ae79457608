//! How large a value a selector could build. The CEL crate limits iterations, but a short expression that doubles a
//! list or a text again and again needs none.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};

/// A device has at most 32 attributes, and each has at most this many characters.
const DEVICE: f64 = 64.0;
/// These give a truth value or a number, whatever they take.
const SCALAR_FUNCTIONS: [&str; 20] = [
    "_&&_",
    "_||_",
    "!_",
    "_==_",
    "_!=_",
    "_<_",
    "_<=_",
    "_>_",
    "_>=_",
    "@in",
    "@not_strictly_false",
    "size",
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "compareTo",
    "isGreaterThan",
    "isLessThan",
    "hasValue",
];
/// These can repeat one of their arguments for each part of another.
const MULTIPLYING_FUNCTIONS: [&str; 3] = ["replace", "join", "format"];

struct Estimate<'a> {
    /// Innermost last.
    variables: Vec<(&'a str, f64)>,
    longest_range: f64,
    largest: f64,
}

/// An upper bound, in elements or characters, on every value that evaluating the expression makes.
pub(super) fn largest_value(expression: &IdedExpr, longest_range: u64) -> f64 {
    let mut estimate = Estimate { variables: Vec::new(), longest_range: longest_range as f64, largest: 0.0 };
    estimate.size(expression);
    estimate.largest
}

impl<'a> Estimate<'a> {
    fn size(&mut self, expression: &'a IdedExpr) -> f64 {
        let size = match &expression.expr {
            Expr::Literal(LiteralValue::String(text)) => text.len() as f64,
            Expr::Literal(LiteralValue::Bytes(bytes)) => bytes.len() as f64,
            Expr::Literal(_) | Expr::Unspecified => 1.0,
            Expr::Ident(name) => self.variables.iter().rfind(|(known, _)| known == name).map_or(DEVICE, |it| it.1),
            Expr::Select(select) => self.size(&select.operand),
            Expr::List(list) => list.elements.iter().map(|it| self.size(it).max(1.0)).sum(),
            Expr::Map(map) => map.entries.iter().map(|it| self.size_of_entry(&it.expr)).sum(),
            Expr::Struct(fields) => fields.entries.iter().map(|it| self.size_of_entry(&it.expr)).sum(),
            Expr::Call(call) => self.size_of_call(call),
            Expr::Comprehension(it) => {
                let (range, start, outer) = (self.size(&it.iter_range), self.size(&it.accu_init), self.variables.len());
                self.variables
                    .extend([&it.iter_var].into_iter().chain(&it.iter_var2).map(|name| (name.as_str(), range)));
                // With nothing so far, a step's size is what it adds.
                self.variables.push((&it.accu_var, 0.0));
                let accumulated = start + range * self.size(&it.loop_step);
                self.variables.truncate(outer);
                self.variables.push((&it.accu_var, accumulated));
                let result = self.size(&it.result);
                self.variables.truncate(outer);
                result
            }
        };
        self.largest = self.largest.max(size);
        size
    }

    fn size_of_entry(&mut self, entry: &'a EntryExpr) -> f64 {
        match entry {
            EntryExpr::StructField(field) => self.size(&field.value),
            EntryExpr::MapEntry(entry) => self.size(&entry.key) + self.size(&entry.value),
        }
    }

    fn size_of_call(&mut self, CallExpr { func_name, target, args }: &'a CallExpr) -> f64 {
        let sizes: Vec<_> = target.iter().map(AsRef::as_ref).chain(args).map(|it| self.size(it)).collect();
        match func_name.as_str() {
            name if SCALAR_FUNCTIONS.contains(&name) => 1.0,
            name if MULTIPLYING_FUNCTIONS.contains(&name) => {
                sizes.split_first().map_or(1.0, |(first, rest)| (first + 1.0) * (rest.iter().sum::<f64>() + 1.0))
            }
            name if name.ends_with("range") => self.longest_range,
            "_[_]" | "_[?_]" | "_?._" => sizes.first().copied().unwrap_or(1.0),
            _ => sizes.iter().sum(),
        }
    }
}
