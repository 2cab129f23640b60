//! Choices, such as a flow's source: written as a map with exactly one of several fields, and held as an enum.

use std::{fmt, marker::PhantomData};

use serde::de::{Error, MapAccess, Visitor};

/// What [`one_of!`] implements.
pub(super) trait OneOf: Sized {
    /// The variants as optional fields, from which the schema is made.
    type Fields: schemars::JsonSchema;

    /// Reads the value of the field `key`. `None` if it is null, which means the same as left out.
    fn read<'de, A: MapAccess<'de>>(key: &str, map: &mut A) -> Result<Option<Self>, A::Error>;

    /// Like [`Self::read`], for a map in which `chosen` is what its earlier fields gave.
    fn choose<'de, A: MapAccess<'de>>(chosen: &mut Option<Self>, key: &str, map: &mut A) -> Result<(), A::Error> {
        match Self::read(key, map)?.and_then(|choice| chosen.replace(choice)) {
            Some(_) => Err(Error::custom(format!("{key} is a second choice where only one may be set"))),
            None => Ok(()),
        }
    }
}

/// Reads a map that holds a choice and nothing else.
pub(super) struct OneOfVisitor<T>(pub PhantomData<T>);

impl<'de, T: OneOf> Visitor<'de> for OneOfVisitor<T> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a map with one field")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
        let mut chosen = None;
        while let Some(key) = map.next_key::<String>()? {
            T::choose(&mut chosen, &key, &mut map)?;
        }
        chosen.ok_or_else(|| Error::custom("set exactly one field"))
    }
}

/// Declares an enum from rows of `field: Variant(Type)`. A row's doc comment is the field's description.
///
/// A last row `..Other` adds the fields of another such enum, as the variant `Other(Other)`.
macro_rules! one_of {
    (
        $(#[doc = $enum_doc:literal])*
        pub enum $name:ident {
            $($(#[doc = $doc:literal])* $(#[schemars $rule:tt])? $key:ident: $variant:ident($fields:ty),)*
            $(..$other:ident)?
        }
    ) => {
        $(#[doc = $enum_doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        #[allow(clippy::large_enum_variant, reason = "read once, and then only borrowed")]
        pub enum $name {
            $($(#[doc = $doc])* $variant($fields),)*
            $(#[serde(untagged)] $other($other),)?
        }

        impl $name {
            /// The name of the field that was set.
            pub fn key(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => stringify!($key).trim_start_matches("r#"),)*
                    $(Self::$other(other) => other.key(),)?
                }
            }
        }

        const _: () = {
            use serde::de::MapAccess;
            use $crate::spec::one_of::OneOf;

            #[derive(schemars::JsonSchema)]
            #[allow(dead_code, non_snake_case, reason = "only its schema is used")]
            pub struct Fields {
                $(#[serde(flatten)] other: <$other as OneOf>::Fields,)?
                $(
                    $(#[doc = $doc])*
                    $(#[schemars $rule])?
                    #[serde(skip_serializing_if = "Option::is_none")]
                    $key: Option<$fields>,
                )*
            }

            impl OneOf for $name {
                type Fields = Fields;

                fn read<'de, A: MapAccess<'de>>(key: &str, map: &mut A) -> Result<Option<Self>, A::Error> {
                    match key {
                        $(_ if key == stringify!($key).trim_start_matches("r#") =>
                            Ok(map.next_value::<Option<_>>()?.map(Self::$variant)),)*
                        _ => one_of!(@otherwise key, map $(, $other)?),
                    }
                }
            }
        };
    };
    (@otherwise $key:ident, $map:ident, $other:ident) => {
        Ok($other::read($key, $map)?.map(Self::$other))
    };
    (@otherwise $key:ident, $map:ident) => {
        Err(serde::de::Error::custom(format!("unknown field `{}`", $key)))
    };
}

/// Gives a type the schema of a struct that has these fields, of which exactly one besides `$others` must be set.
macro_rules! schema_of_choice {
    ($name:ident, $others:expr, { $($fields:tt)* }) => {
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                #[derive(schemars::JsonSchema)]
                #[serde(deny_unknown_fields)]
                #[allow(dead_code, reason = "only its schema is used")]
                struct Written { $($fields)* }

                let mut schema = Written::json_schema(generator);
                $crate::spec::schema::exactly_one($others)(&mut schema);
                schema
            }
        }
    };
}

pub(super) use one_of;
pub(super) use schema_of_choice;
