//! A deserializer that estimates what another allocates, and fails once that passes a budget.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// A vector doubles as it grows, and the nodes of a `BTreeMap` may be half empty.
const SLACK: usize = 2;
/// A `BTreeMap` makes room for this many entries with its first.
const FIRST_MAP_NODE: usize = 11;
/// serde_json asks for a `RawValue` as a newtype whose name starts so.
const RAW_VALUE: &str = "$serde_json";

pub struct Budget {
    most: usize,
    spent: Cell<usize>,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self { most: bytes, spent: Cell::new(0) }
    }

    pub fn spent(&self) -> usize {
        self.spent.get()
    }

    pub fn is_exceeded(&self) -> bool {
        self.spent() > self.most
    }

    #[inline]
    fn spend<E: Error>(&self, bytes: usize) -> Result<(), E> {
        self.spent.set(self.spent().saturating_add(bytes));
        if self.is_exceeded() { Err(E::custom("the value is too large")) } else { Ok(()) }
    }
}

/// Wraps a deserializer, and in turn each visitor, seed and sequence that passes through it.
pub struct Meter<'b, T> {
    inner: T,
    budget: &'b Budget,
    /// The fields of a struct take no room beyond that of the struct.
    is_struct: bool,
}

impl<'b, T> Meter<'b, T> {
    pub fn new(inner: T, budget: &'b Budget) -> Self {
        Self { inner, budget, is_struct: false }
    }
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Meter<'_, D> {
    type Error = D::Error;

    // With a hint, serde_json would quote a string of the wrong type in an error before its length is counted.
    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(Meter::new(visitor, self.budget))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_option(Meter::new(visitor, self.budget))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(Meter { inner: visitor, budget: self.budget, is_struct: true })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, D::Error> {
        if name.starts_with(RAW_VALUE) {
            return self.inner.deserialize_newtype_struct(name, visitor);
        }
        self.inner.deserialize_newtype_struct(name, Meter::new(visitor, self.budget))
    }

    /// Not counted, since the enums that Tenon decodes hold no data.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_enum(name, variants, visitor)
    }

    /// A field's name must fit, since an error would quote it, but it is not kept.
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let before = self.budget.spent();
        let field = self.inner.deserialize_identifier(Meter::new(visitor, self.budget))?;
        self.budget.spent.set(before);
        Ok(field)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_ignored_any(visitor)
    }
}

macro_rules! pass_on {
    ($($method:ident($value:ident: $kind:ty) costs $bytes:expr;)*) => {$(
        fn $method<E: Error>(self, $value: $kind) -> Result<V::Value, E> {
            self.budget.spend($bytes)?;
            self.inner.$method($value)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Meter<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    pass_on! {
        visit_bool(value: bool) costs 0;
        visit_i64(value: i64) costs 0;
        visit_u64(value: u64) costs 0;
        visit_f64(value: f64) costs 0;
        visit_str(text: &str) costs text.len();
        visit_borrowed_str(text: &'de str) costs text.len();
    }

    fn visit_unit<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_unit()
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(Meter::new(value, self.budget))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(Meter::new(value, self.budget))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(Meter::new(items, self.budget))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        let copies = if self.is_struct { 0 } else { FIRST_MAP_NODE };
        self.inner.visit_map(Entries { inner: entries, budget: self.budget, copies })
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Meter<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(Meter::new(value, self.budget))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Meter<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        let item = self.inner.next_element_seed(Meter::new(seed, self.budget))?;
        if item.is_some() {
            self.budget.spend(SLACK * size_of::<S::Value>())?;
        }
        Ok(item)
    }
}

struct Entries<'b, A> {
    inner: A,
    budget: &'b Budget,
    /// How many times its own size the next entry costs.
    copies: usize,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Entries<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(Meter::new(seed, self.budget))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.budget.spend(self.copies * (size_of::<String>() + size_of::<S::Value>()))?;
        self.copies = self.copies.min(SLACK);
        self.inner.next_value_seed(Meter::new(seed, self.budget))
    }
}
