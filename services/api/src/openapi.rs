//! Adds a route to the router and to the OpenAPI document in one step, so that neither lacks one.

use std::any::TypeId;

use axum::body::Bytes;
use axum::handler::Handler;
use axum::http::header;
use axum::{Router, routing};
use flakeline_core::access::Role;
use flakeline_core::api::Problem;
use flakeline_runtime::Context;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

/// A path, the roles of which a caller needs one, and a summary.
pub struct Route(pub &'static str, pub &'static [Role], pub &'static str);

/// JSON Lines, with one upload a line.
#[derive(JsonSchema)]
pub struct Lines;

pub struct Api {
    router: Router<Context>,
    paths: Value,
    schemas: SchemaGenerator,
}

impl Default for Api {
    fn default() -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        Api { router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }
}

fn is<A: 'static, B: 'static>() -> bool {
    TypeId::of::<A>() == TypeId::of::<B>()
}

/// `()` stands for no query, no body or no answer.
pub trait Shape: JsonSchema + 'static {}

impl<T: JsonSchema + 'static> Shape for T {}

impl Api {
    pub fn get<Query: Shape, Answer: Shape, T: 'static>(
        &mut self,
        route: Route,
        handler: impl Handler<T, Context>,
    ) {
        self.router = std::mem::take(&mut self.router).route(route.0, routing::get(handler));
        self.describe::<Query, Answer>("get", route);
    }

    pub fn post<Body: Shape, Answer: Shape, T: 'static>(
        &mut self,
        route: Route,
        handler: impl Handler<T, Context>,
    ) {
        self.router = std::mem::take(&mut self.router).route(route.0, routing::post(handler));
        self.describe::<Body, Answer>("post", route);
    }

    pub fn describe<Input: Shape, Answer: Shape>(
        &mut self,
        method: &str,
        Route(path, roles, summary): Route,
    ) {
        let roles: Vec<_> =
            Role::ALL.iter().filter(|own| roles.iter().any(|&role| own.includes(role))).collect();
        let in_path = path.split(['{', '}']).skip(1).step_by(2);
        let mut parameters: Vec<_> = in_path
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        let mut operation = json!({"summary": summary, "x-roles": roles});
        if method == "get" {
            let query = Input::json_schema(&mut self.schemas).to_value();
            for (name, schema) in query["properties"].as_object().into_iter().flatten() {
                let required = query["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
                parameters.push(json!({"name": name, "in": "query", "required": required, "schema": schema}));
            }
        } else if !is::<Input, ()>() {
            operation["requestBody"] = json!({"required": true, "content": self.content::<Input>()});
        }
        operation["parameters"] = parameters.into();
        operation["responses"] = if is::<Answer, ()>() {
            json!({"204": {"description": "Done"}})
        } else {
            json!({"200": {"description": "The answer", "content": self.content::<Answer>()}})
        };
        operation["responses"]["default"] =
            json!({"description": "A refusal", "content": self.content::<Problem>()});
        self.paths[path][method] = operation;
    }

    fn content<T: Shape>(&mut self) -> Value {
        if is::<T, Lines>() {
            return json!({"application/x-ndjson": {"schema": {"type": "string"}}});
        }
        json!({"application/json": {"schema": self.schemas.subschema_for::<T>()}})
    }

    /// The document holds no data, so anyone may read it.
    pub fn into_router(mut self) -> Router<Context> {
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "Flakeline", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        });
        let answer = ([(header::CONTENT_TYPE, "application/json")], Bytes::from(document.to_string()));
        self.router.route("/openapi.json", routing::get(answer))
    }
}
