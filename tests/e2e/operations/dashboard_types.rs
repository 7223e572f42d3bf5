//! The dashboards against the TypeScript types that Grafana publishes for them.

use std::{fmt::Write, fs, process::Command};

use serde_json::Value;

use super::{dashboards, list};
use crate::support::process::{installed, tool};

/// What the compiler objects to. A literal with an unknown key is an error to it.
fn objections(dashboards: &[Value]) -> String {
    let types = installed("env/grafana/node_modules/@grafana/schema/dist/types").display().to_string();
    // JSON holds the values of enums, where the types name their members.
    let mut source = String::from(
        "type Json<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;\n",
    );
    let mut check = |value: &Value, kind: String| {
        writeln!(source, "({value:#}) satisfies Json<{kind}>;").unwrap();
    };
    for mut dashboard in dashboards.iter().cloned() {
        for panel in list(&dashboard["panels"]).iter().filter(|panel| panel["type"] != "row") {
            let plugin = format!(
                "import('{types}/raw/composable/{}/panelcfg/x/types.gen')",
                panel["type"].as_str().unwrap()
            );
            check(&panel["options"], format!("Partial<{plugin}.Options>"));
            if let Some(custom) = panel.pointer("/fieldConfig/defaults/custom") {
                check(custom, format!("Partial<{plugin}.FieldConfig>"));
            }
        }
        // These keys are the Prometheus data source's, and the schema leaves them out.
        for annotation in dashboard["annotations"]["list"].as_array_mut().unwrap() {
            let own = ["expr", "step", "titleFormat", "textFormat"];
            annotation.as_object_mut().unwrap().retain(|key, _| !own.contains(&key.as_str()));
        }
        check(&dashboard, format!("import('{types}/index').Dashboard"));
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("check.ts"), source).unwrap();
    let flags = "--noEmit --strict --skipLibCheck --lib es2022 --module preserve check.ts".split(' ');
    let output = Command::new(tool("tsc")).args(flags).current_dir(&folder).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn the_dashboards_have_grafanas_types() {
    let mut dashboards = dashboards();
    let said = objections(&dashboards);
    assert!(said.is_empty(), "{said}");

    dashboards[0]["panels"][0]["fieldConfig"]["defaults"]["custom"]["drawStyle"] = "scribble".into();
    dashboards[0]["titel"] = "".into();
    let said = objections(&dashboards[..1]);
    assert!(said.contains("scribble") && said.contains("titel"), "{said}");
}
