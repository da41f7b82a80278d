//! The names by which people, JSON and SQL know the variants of an enum.

#[derive(Debug, thiserror::Error)]
#[error("expected one of: {}", .0.join(", "))]
pub struct UnknownName(pub &'static [&'static str]);

/// Gives a fieldless enum `ALL`, `name`, `Display` and `FromStr`.
#[macro_export]
macro_rules! named {
    ($enum:ident { $($variant:ident = $name:literal),+ $(,)? }) => {
        impl $enum {
            pub const ALL: &'static [$enum] = &[$($enum::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $($enum::$variant => $name),+
                }
            }
        }

        impl std::fmt::Display for $enum {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $enum {
            type Err = $crate::names::UnknownName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $($name => Ok($enum::$variant),)+
                    _ => Err($crate::names::UnknownName(&[$($name),+])),
                }
            }
        }
    };
}

/// Describes a type that JSON spells as a string.
macro_rules! text_schema {
    ($type:ident, $key:literal: $value:literal) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", $key: $value})
            }
        }
    };
}
pub(crate) use text_schema;
