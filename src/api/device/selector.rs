//! CEL selectors, evaluated as the scheduler's allocator evaluates them.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, RuntimeOptions, Value, extensions};
use parking_lot::Mutex;
use smol_str::format_smolstr;

use super::{functions, growth};
use crate::api::{Error, ensure};
use crate::model::{Attribute, Device, Name, Selector};

/// Kubernetes' limit.
const MOST_BYTES: usize = 10 << 10;
/// Parsing and evaluating take stack in proportion to the depth.
const MOST_DEPTH: u16 = 32;
/// The crate's parser recurses into a long chain of operators before it counts the depth, and a thread's own stack is too
/// small for that. Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;
/// Enough to compare each of a device's 32 attributes with every other.
const MOST_ITERATIONS: u64 = 2_000;
/// In elements or characters.
const LARGEST_VALUE: f64 = 100_000.0;
/// How many domains an expression may look into that a device does not have.
const MOST_MISSING_DOMAINS: usize = 8;
const MOST_ERROR_CHARS: usize = 200;

/// The language and the functions that selectors may use.
static LANGUAGE: LazyLock<(Arc<Env>, Context<'static, 'static>)> =
    LazyLock::new(|| language().expect("no two of the libraries declare the same function"));

fn language() -> Result<(Arc<Env>, Context<'static, 'static>), DeclarationError> {
    let mut env = Env::stdlib().with_optional_support(true);
    env.add_extension(extensions::bindings)?;
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::sets)?;
    env.add_extension(extensions::two_var_comprehensions)?;
    env.add_library(extensions::Lists::default().with_max_range_size(MOST_ITERATIONS as _))?;
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    let env = Arc::new(env);
    let mut context = Context::with_env(env.clone());
    functions::declare(&mut context)?;
    Ok((env, context))
}

/// An expression that does not parse becomes a selector that fails. The API server has accepted it, or will refuse it.
pub(super) fn compile(expression: &str) -> Result<Selector, Error> {
    ensure(expression.len() <= MOST_BYTES, "", format_args!("is over the limit of {MOST_BYTES} bytes"))?;
    let parsed = stacker::grow(STACK_BYTES, || LANGUAGE.0.parser().max_recursion_depth(MOST_DEPTH).parse(expression));
    Ok(match parsed {
        Ok(parsed)
            if stacker::grow(STACK_BYTES, || growth::largest_value(&parsed, MOST_ITERATIONS)) > LARGEST_VALUE =>
        {
            let error =
                format_smolstr!("it costs too much, since it could build a value of over {LARGEST_VALUE} elements");
            Selector::new(expression, move |_| Err(error.clone()))
        }
        Ok(parsed) => {
            let verdicts = Mutex::new(Verdicts::default());
            Selector::new(expression, move |device| verdicts.lock().on(device, &parsed))
        }
        Err(errors) => {
            let cause = errors.errors.first().map_or("", |error| &error.msg);
            let error = format_smolstr!("it cannot be parsed: {cause:.MOST_ERROR_CHARS$}");
            Selector::new(expression, move |_| Err(error.clone()))
        }
    })
}

/// What one selector has said so far. Every plan asks about every device again.
#[derive(Default)]
struct Verdicts {
    /// By the device's address, which the weak reference keeps from being used again.
    by_device: HashMap<usize, (Weak<Device>, Result<bool, Name>)>,
    /// A selector that has cost too much once is not run again, so that it cannot slow plans down.
    is_too_costly: bool,
}

impl Verdicts {
    fn on(&mut self, device: &Arc<Device>, expression: &IdedExpr) -> Result<bool, Name> {
        let address = Arc::as_ptr(device).addr();
        if let Some((_, verdict)) = self.by_device.get(&address) {
            return verdict.clone();
        }
        let verdict = match (!self.is_too_costly).then(|| stacker::grow(STACK_BYTES, || evaluate(expression, device))) {
            Some(Ok(Value::Bool(verdict))) => Ok(verdict),
            Some(Ok(_)) => Err("its result is not true or false".into()),
            None | Some(Err(ExecutionError::IterationBudgetExceeded { .. })) => {
                self.is_too_costly = true;
                Err(format_smolstr!("it costs too much, with more than {MOST_ITERATIONS} iterations"))
            }
            Some(Err(error)) => Err(format_smolstr!("{:.MOST_ERROR_CHARS$}", error.to_string())),
        };
        if self.by_device.len() == self.by_device.capacity() {
            self.by_device.retain(|_, (device, _)| device.strong_count() > 0);
            self.by_device.reserve(self.by_device.len());
        }
        self.by_device.insert(address, (Arc::downgrade(device), verdict.clone()));
        verdict
    }
}

/// In Kubernetes a domain that the device lacks is an empty map. The crate has no map with a default, so each key that
/// turns out to be missing is added as such a domain, until that no longer helps.
fn evaluate(expression: &IdedExpr, device: &Device) -> Result<Value, ExecutionError> {
    let mut missing = Vec::new();
    loop {
        let mut context = LANGUAGE.1.new_inner_scope();
        context.add_variable_from_value("device", to_value(device, &missing)?);
        match context.resolve(expression) {
            Err(ExecutionError::NoSuchKey(key)) if !missing.contains(&key) && missing.len() < MOST_MISSING_DOMAINS => {
                missing.push(key);
            }
            outcome => return outcome,
        }
    }
}

fn to_value(device: &Device, empty_domains: &[Arc<String>]) -> Result<Value, ExecutionError> {
    let by_domain = |values: Vec<(&Name, Value)>| {
        let mut domains: HashMap<_, _> = empty_domains.iter().map(|it| (it.to_string(), HashMap::new())).collect();
        for (name, value) in values {
            let (domain, name) = device.qualify(name);
            domains.entry(domain.to_owned()).or_default().insert(name.to_owned(), value);
        }
        Value::from(domains)
    };
    let attribute = |attribute: &Attribute| match attribute {
        Attribute::Int(number) => Ok(Value::Int(*number)),
        Attribute::Bool(truth) => Ok(Value::Bool(*truth)),
        Attribute::String(text) => Ok(text.as_str().into()),
        Attribute::Version(text) => functions::semver(text),
    };
    let attributes = device.attributes.iter().map(|(name, it)| Ok((name, attribute(it)?)));
    let capacity = device.capacity.iter().map(|(name, it)| Ok((name, functions::quantity(it)?)));
    Ok(Value::from(HashMap::from([
        ("driver", device.driver.as_str().into()),
        ("allowMultipleAllocations", Value::Bool(false)),
        ("attributes", by_domain(attributes.collect::<Result<_, ExecutionError>>()?)),
        ("capacity", by_domain(capacity.collect::<Result<_, ExecutionError>>()?)),
    ])))
}
