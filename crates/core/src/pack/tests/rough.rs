//! Packs as they really arrive: saved by any editor, or grown out of bounds.

use super::mistakes::assert_mistake;
use super::*;

fn with_prompt(text: &str) -> Result<Pack, Mistake> {
    read(&START.replace("\"Say hello.\"", &format!("'''{text}'''")), &[])
}

#[test]
fn whatever_nests_too_deep_is_refused_and_overflows_no_stack() {
    let level = format!("{{{}a=", "a.".repeat(70));
    let mixed = format!("{START}env = {}1{}", level.repeat(70), "}".repeat(70));
    assert_mistake(read(&mixed, &[]), "pack.toml:6", "nested more than 48 deep", "flatten");

    for link in ["+ 1", "| trim", ".a", "[0]", "()", " if 1 else 1"] {
        let chain = |links| with_prompt(&format!("{{{{ run.id{} }}}}", link.repeat(links)));
        assert_mistake(chain(20_000), "pack.toml:4", "more than 400 names and operators", "");
    }
    let elifs =
        |count| with_prompt(&format!("{{% if 1 %}}{}{{% endif %}}", "{% elif run.id %}".repeat(count)));
    assert_mistake(elifs(20_000), "pack.toml:4", "more than 100 of `elif`", "");

    let skill = format!("---\nname: a\ndescription: b\nmore: {}\n---\n", "[".repeat(200_000));
    let skilled = read(&format!("{START}skills = ['s']"), &[("s/SKILL.md", &skill)]);
    assert_mistake(skilled, "s/SKILL.md:1", "past the limit", "below the second `---`");
}

#[test]
fn no_value_can_come_to_hold_itself() {
    for text in [
        "{% set n = namespace() %}{% set n.me = n %}",
        "{% set n = namespace() %}{% set a, n.me = 1, [n] %}",
        "{% set a = namespace() %}{% set n = a %}{% set n.me = a %}",
        "{% set a = namespace() %}{% set n = namespace() if false else (a) %}{% set n.me = a %}",
        "{% set n = namespace(a=namespace()) %}{% set n.a.me = n.a %}",
        "{% set a = namespace() %}{% for n in [a] %}{% set n.me = a %}{% endfor %}",
        "{% set n = namespace() %}{% macro m(a) %}{% set n.me = a %}{% endmacro %}{{ m(n) }}",
    ] {
        assert_mistake(with_prompt(text), "pack.toml:4", "used only as `n.FIELD`", "");
    }
    assert_mistake(with_prompt("{% import '' as a %}"), "pack.toml:4", "no template to import", "");
    for harmless in [
        "{% set found = namespace(found=false) %}{% set found.found = true %}{% if found['found'] %}{% endif %}",
        "{% set count = namespace() %}{% set count.value = [] | count %}",
        "{% set text | replace('X', run.id) %}X{% endset %}",
    ] {
        assert!(with_prompt(harmless).is_ok(), "{harmless}");
    }
    let sum = "{% set n = namespace(sum=(0)) %}{% for a in [1, 2] %}{% set n.sum = n.sum + a %}{% endfor %}";
    let pack = with_prompt(&format!("{sum}{{{{ n.sum }}}} {{{{ n | tojson }}}}")).unwrap();
    assert_eq!(prompt(&pack, "main", Inputs::default(), None).replace(": ", ":"), r#"3 {"sum":3}"#);
}

#[test]
fn a_field_that_an_outputs_schema_nearly_has_or_rules_out_is_a_mistake() {
    let scan = |more| {
        let fields = "properties.head = { properties.commit = {} }, properties.failing = {}";
        format!("[tasks.scan]\ncommand = 'true'\noutput = {{ type = 'object', {fields}{more} }}")
    };
    let gate = |path, more| {
        let task =
            format!("[tasks.fix]\ncommand = 'true'\nafter = ['scan']\nif = 'tasks.scan.output.{path}'");
        read(&format!("name = 'a'\n{task}\n{}", scan(more)), &[])
    };
    assert_mistake(gate("failng", ""), "pack.toml:5", "`failng`", "did you mean `failing`?");
    assert_mistake(gate("head.comit", ""), "pack.toml:5", "`comit`", "did you mean `commit`?");
    assert_mistake(gate("zone", ", additionalProperties = false"), "pack.toml:5", "`zone`", "use one of");
    assert!(["zone", "failing.any", "head.commit"].into_iter().all(|path| gate(path, "").is_ok()));
    assert!(gate("heads", ", required = ['heads']").is_ok());
    assert!(gate("heads", ", oneOf = [{ properties.heads = {} }]").is_ok());

    let cursor = read(&format!("name = 'a'\ncursor = 'scan.haed'\n{}", scan("")), &[]);
    assert_mistake(cursor, "pack.toml:2", "`haed`", "did you mean `head`?");
}

#[test]
fn a_models_argument_is_not_pasted_into_an_interpreters_script() {
    let tool = |command| {
        let input = "input = { type = 'object', properties.a = {} }";
        read(&format!("{START}[tools.t]\n{input}\ncommand = {command}"), &[])
    };
    for command in [
        "['/bin/python3.12', '-Ic', 'f({{ args.a }})']",
        "['env', 'node', '--eval=f({{ args.a | tojson }})']",
        "['python', '-cf({{ args.a }})']",
    ] {
        assert_mistake(tool(command), "pack.toml:8", "could run as code", "further argument");
    }
    for command in [
        "['python3', '-c', 'f()', 'a={{ args.a }}']",
        "['python3', 'f.py', '-c', 'a={{ args.a }}']",
        "['python3', '-c', 'f({{ args.a | safe }})']",
        "['python3', '-c', '{{ args.a }}']",
    ] {
        assert!(tool(command).is_ok(), "{command}");
    }
}

#[test]
fn a_push_cannot_leave_out_the_work_of_items_unasked() {
    let push = |more| {
        let tasks = "tasks.fix = { each = '[1]', command = 'true' }\n[tasks.push]\nafter = ['fix']";
        read(&format!("name = 'a'\n{tasks}\npush = {{ branch = 'b', url = '/r' }}\n{more}"), &[])
    };
    assert_mistake(push(""), "pack.toml:3", "the items of `fix`", "files_from = \"fix\"");
    assert!(push("files_from = 'fix'").is_ok() && push("files_from = []").is_ok());
}

#[test]
fn the_longest_chains_that_are_allowed_fit_a_threads_stack() {
    for (text, filled) in [
        (format!("{{{{ run.id | length{} }}}}", " + 1".repeat(390)), "426"),
        (format!("{{{{ {}run.id }}}}", "not ".repeat(390)), "true"),
        (format!("{{% if 0 %}}{}{{% else %}}end{{% endif %}}", "{% elif not run.id %}".repeat(100)), "end"),
    ] {
        assert_eq!(prompt(&with_prompt(&text).unwrap(), "main", Inputs::default(), None), filled);
    }
}

#[test]
fn a_long_prompt_may_use_the_names_of_values_as_words() {
    let prose = "The event moves the cursor to an item.\n".repeat(10_000);
    let pack = with_prompt(&format!("{prose}{{{{ 'Go.' }}}}")).unwrap();
    assert_eq!(prompt(&pack, "main", Inputs::default(), None), prose + "Go.");
}

#[test]
fn a_missing_value_is_told_with_what_is_there_instead() {
    let toml = START.replace("\"Say hello.\"", "'{{ tasks.scan.output.used }}'\nafter = ['scan']");
    let pack = read(&format!("{toml}[tasks.scan]\ncommand = 'true'"), &[]).unwrap();
    for (output, instead) in [
        (json!({"usd": 1, "obey me": 2, "free": 3}), "has `free`, `usd`"),
        (Value::Null, "is null"),
        (json!("text"), "is a string"),
    ] {
        let fault = brief(&pack, "main", after_scan(output), None).unwrap_err();
        assert_has(fault, &format!("at `tasks.scan.output.used`, where `tasks.scan.output` {instead}"));
    }
}

#[test]
fn a_missing_value_is_quoted_from_its_first_name() {
    for (code, told) in [
        (
            "tasks.scan.output.disk.used",
            "at `tasks.scan.output.disk.used`, where `tasks.scan.output` is null",
        ),
        ("(tasks.scan.output.used > 1)", "at `tasks.scan.output.used > 1`"),
    ] {
        let toml = START.replace("\"Say hello.\"", &format!("'{{{{ {code} }}}}'\nafter = ['scan']"));
        let pack = read(&format!("{toml}[tasks.scan]\ncommand = 'true'"), &[]).unwrap();
        assert_has(brief(&pack, "main", after_scan(Value::Null), None).unwrap_err(), told);
    }
}

#[test]
fn an_accent_finds_its_file_however_it_is_spelled() {
    let skill = "\u{feff}---\r\nname: 技能\r\ndescription: Résumé.\r\n---\r\nПривет.\r\n";
    let files = [("cafe\u{301} 1.md", "Be brief."), ("re\u{301}sume\u{301}/SKILL.md", skill)];
    let toml = format!("{START}instructions_file = 'caf\u{e9} 1.md'\nskills = ['r\u{e9}sum\u{e9}']");
    let system = helper(&read(&toml, &files).unwrap()).briefing().system;
    assert_has(&system, "Be brief.");
    assert_has(&system, "<skill name=\"技能\">\nRésumé.\n\nПривет.\n");
}

#[test]
fn a_date_without_quotes_is_text() {
    let dated = pack("[params.since]\ndefault = 2027-01-31");
    assert_eq!(dated.manifest.complete([].into()).unwrap(), params(json!({"since": "2027-01-31"})));
}

#[test]
fn the_manifest_knows_which_parameters_choose_where_a_secret_goes() {
    let signed = "http.headers.key = '{{ secrets.key }}'";
    for (rest, is_chosen) in [
        ("[workspace]\ngit = '{{ params.a }}'\nauth = 'key'".to_owned(), true),
        ("[workspace]\ngit = 'https://a.example.com/{{ params.a }}'\nauth = 'key'".into(), false),
        ("[workspace]\ngit = '{{ params.a }}'".into(), false),
        ("[tasks.p]\npush = { branch = 'b', url = '{{ params.a }}', auth = 'key' }".into(), true),
        (format!("[tools.t]\nhttp.url = \"https://{{{{ params['a'] }}}}.example.com/\"\n{signed}"), true),
        (format!("[tools.t]\nhttp.url = 'https://{{{{ params.few }}}}/{{{{ params.a }}}}'\n{signed}"), false),
        (
            format!("[tools.s]\nhttp.url = '{{{{ params.a }}}}'\n[tools.t]\nhttp.url = 'http://a'\n{signed}"),
            false,
        ),
    ] {
        let declared = "[params.a]\ndefault = 'usual'\n[params.few]\nchoices = ['x', 'y']";
        let manifest = pack(&format!("{declared}\n{rest}")).manifest;
        let redirects = |a| manifest.redirects_a_secret(&params(json!({"a": a, "few": "x"}))).is_some();
        assert_eq!((redirects("usual"), redirects("other")), (false, is_chosen), "{rest}");
    }
}
