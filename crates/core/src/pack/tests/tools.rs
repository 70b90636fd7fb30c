//! Calls as operations, in which arguments stay data, and what the operations' ends mean.

use super::*;
use crate::conversation::ToolResult;
use crate::ids::CallKey;
use crate::operation::{CommandEnd, CommandLine, FileOperation, HttpRequest, Operation, RequestEnd};
use crate::secrets::ProjectSecrets;

/// Syntax in a URL, a JSON string, a shell and a template.
const AWKWARD: &str = r#"a/b?c=d&e#f "g", $(h) {{ secrets.token }} é\"#;

/// One call of a tool.
pub(super) struct Call {
    tool: Arc<Tool>,
    pub args: Value,
    setting: Setting,
    secrets: ProjectSecrets,
}

impl Call {
    #[track_caller]
    pub fn new(declaration: &str, args: Value) -> Self {
        Self::of(&format!("tools = ['t']\n[params.base]\n[tools.t]\n{declaration}"), "t", args)
    }

    #[track_caller]
    fn of(agent: &str, tool: &str, args: Value) -> Self {
        Self {
            tool: helper(&pack(agent)).tool(tool).unwrap().clone(),
            args,
            setting: with_base("https://example.com/v1"),
            secrets: [(name("token"), "hunter2".into())].into(),
        }
    }

    fn scope(&self) -> CallScope<'_> {
        CallScope { setting: &self.setting, item: None, args: &self.args, key: key(), secrets: &self.secrets }
    }

    pub fn operation(&self) -> Option<Operation> {
        self.tool.operation(&self.scope()).ok()
    }

    #[track_caller]
    fn request(&self) -> HttpRequest {
        let Operation::Http(request) = self.tool.operation(&self.scope()).unwrap() else {
            panic!("not HTTP")
        };
        request
    }

    #[track_caller]
    fn body(&self) -> Value {
        serde_json::from_str(&self.request().body.unwrap()).unwrap()
    }

    #[track_caller]
    fn command(&self) -> CommandLine {
        let Operation::Command(line) = self.tool.operation(&self.scope()).unwrap() else {
            panic!("no command")
        };
        line
    }

    #[track_caller]
    fn unfit(&self) -> String {
        self.tool.operation(&self.scope()).err().expect("the arguments were taken").to_string()
    }
}

fn with_base(url: &str) -> Setting {
    setting(Inputs { params: params(json!({"base": url})), ..Inputs::default() })
}

fn key() -> CallKey {
    CallKey::derive(1)
}

fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> [(String, String); N] {
    pairs.map(|(name, value)| (name.into(), value.into()))
}

fn replied(status: u16, body: &str) -> RequestEnd {
    RequestEnd::Replied { status, body: body.into() }
}

fn exited(code: i32, output: Option<&str>) -> CommandEnd {
    CommandEnd::Exited { code, log: "log".into(), output: output.map(Into::into) }
}

#[test]
fn by_default_the_arguments_are_posted_as_json_under_the_calls_key() {
    let call = Call::new("http.url = 'https://example.com/pulls'", json!({"title": AWKWARD}));
    let request = call.request();
    assert_eq!((&*request.method, request.url.as_str()), ("POST", "https://example.com/pulls"));
    assert_eq!(
        request.headers,
        pairs([("idempotency-key", &key().to_string()), ("content-type", "application/json")])
    );
    assert_eq!(call.body(), call.args);
}

#[test]
fn an_argument_fills_one_part_of_a_path_or_query_whatever_filter_it_passes() {
    let json = Value::from(AWKWARD).to_string().replace('&', "\\u0026");
    let html = r#"a&#x2f;b?c=d&amp;e#f &quot;g&quot;, $(h) {{ secrets.token }} é\"#;
    for (filter, text) in [("", AWKWARD), ("| urlencode", AWKWARD), ("| tojson", &json), ("| e", html)] {
        let url =
            "{{ params.base }}/find/{{ args.q FILTER }}?q={{ args.q FILTER }}&n=1".replace("FILTER", filter);
        let request =
            Call::new(&format!("http = {{ method = 'get', url = '{url}' }}"), json!({"q": AWKWARD}))
                .request();
        let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy();
        assert_eq!(Vec::from_iter(request.url.path_segments().unwrap().map(decode)), ["v1", "find", text]);
        assert_eq!(Vec::from_iter(request.url.query_pairs().into_owned()), pairs([("q", text), ("n", "1")]));
        assert_eq!((&*request.method, request.body), ("GET", None));
    }
}

#[test]
fn an_argument_can_neither_climb_the_path_nor_become_the_host() {
    let call = |id| Call::new("http.url = '{{ params.base }}/{{ args.id }}/close'", json!({"id": id}));
    assert_has(call("..").unfit(), "cannot be parts of a URL's path");
    assert_eq!(call("%2e%2e").request().url.path(), "/v1/%252e%252e/close");

    let hostless = Call { setting: with_base("https://"), ..call("example.org") };
    assert_has(hostless.unfit(), "the URL is not valid");
}

#[test]
fn an_argument_cannot_add_a_header() {
    let tool = r#"http.url = "https://example.com"
        http.headers = { Authorization = "Bearer {{ secrets.token }}", Idempotency-Key = "{{ args.id }}" }"#;
    assert_eq!(
        Call::new(tool, json!({"id": "7"})).request().headers,
        pairs([
            ("authorization", "Bearer hunter2"),
            ("idempotency-key", "7"),
            ("content-type", "application/json")
        ])
    );
    assert_has(Call::new(tool, json!({"id": "7\r\nx-admin: yes"})).unfit(), "cannot hold a line break");
}

#[test]
fn a_body_keeps_its_shape_whatever_the_arguments_hold() {
    let call = |keys: &str| {
        Call::new(
            &format!("[tools.t.http]\nurl = 'https://example.com'\n{keys}"),
            json!({"s": AWKWARD, "n": [1]}),
        )
    };
    assert_eq!(
        call("body = { text = 'Re: {{ args.s }}', all = ['{{ args.n }}', true], none = '{{ args.none }}' }")
            .body(),
        json!({"text": format!("Re: {AWKWARD}"), "all": [[1], true], "none": null})
    );
    let text = r#"body = '{"a": "{{ args.s }}", "b": {{ args.s | tojson }}, "n": {{ args.n }}}'"#;
    for headers in ["", "headers.Content-Type = 'Application/JSON'"] {
        assert_eq!(call(&format!("{text}\n{headers}")).body(), json!({"a": AWKWARD, "b": AWKWARD, "n": [1]}));
    }
    let misplaced = r#"body = '["\"{{ [args.s] }}", "{{ args.s | tojson }}", {{ args.s }}]'"#;
    let [list, quoted, bare]: [String; 3] = serde_json::from_value(call(misplaced).body()).unwrap();
    assert_eq!(list, format!("\"{}", json!([AWKWARD])));
    assert_eq!([serde_json::from_str(&quoted).unwrap(), bare], [AWKWARD; 2]);
    assert_has(call(r#"body = '"{{ args.s | e }}"'"#).body().as_str().unwrap(), "&quot;g&quot;");

    let form = call("body = 's={{ args.s }}'\nheaders.content-type = 'application/x-www-form-urlencoded'");
    let body = form.request().body.unwrap();
    assert_eq!(
        Vec::from_iter(url::form_urlencoded::parse(body.as_bytes()).into_owned()),
        pairs([("s", AWKWARD)])
    );
}

#[test]
fn a_template_that_fails_or_runs_away_is_refused_without_quoting_secrets() {
    for (argument, cause) in [
        ("{{ secrets.token }}{{ args.missing }}", "undefined value"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "1000000 steps"),
        (
            "{% set n = namespace(l=1) %}{% for a in range(99999) %}{% set n.l = [[n.l]] %}{% endfor %}{{ n.l }}",
            "nested more than 128 deep",
        ),
        (
            "{% set n = namespace(l=run.id * 99) %}{% for a in range(60) %}{% set n.l = [n.l, n.l] %}{% endfor %}{{ n.l }}",
            "past the limit",
        ),
        ("{% for a in range(9999) %}{{ secrets.token * 999 }}{% endfor %}", "past the limit"),
    ] {
        let unfit = Call::new(&format!("command = ['echo', '{argument}']"), json!({})).unfit();
        assert!(unfit.contains(cause) && !unfit.contains("hunter2"), "{unfit}");
    }
}

#[test]
fn a_value_in_a_shells_script_stays_data_or_is_refused() {
    let call = |script: &str, value: &str| {
        Call::new(&format!("command = ['bash', '-ec', '''{script} ''']"), json!({"s": value}))
    };
    let script = |script, value| call(script, value).command().argv[2].trim_end().to_owned();
    assert_eq!(script("echo {{ args.s }}", "it's $(a)"), r"echo 'it'\''s $(a)'");
    assert_eq!(script("echo '{{ args.s }}'", "it's"), r"echo 'it'\''s'");
    assert_eq!(script(r#"echo "a\"{{ args.s }}""#, "`b`"), r#"echo "a\""'`b`'"""#);
    assert_eq!(script("echo {{ args.s | tojson }}", "$a"), r#"echo '"$a"'"#);
    assert_eq!(script("echo $(cat {{ args.s }})", "a/b.txt"), "echo $(cat a/b.txt)");
    assert_eq!(script("cd a; {{ args.s | safe }}", "make test"), "cd a; make test");
    assert_eq!(script("{{ args.s }}", "make test"), "make test");
    for before in ["echo $", "echo \\", "echo \"$(echo ", "echo `", "cat <<E\n", "# it's\necho ", "echo $'"] {
        assert_has(call(&format!("{before}{{{{ args.s }}}}"), "a; b").unfit(), "cannot be quoted");
    }
}

#[test]
fn each_value_in_another_languages_script_stays_data_or_is_refused() {
    let call = |program: &str, script: &str, value: Value| {
        let script = format!("{{{{ '' | safe }}}}{script} ");
        Call::new(&format!("command = [{program}, '''{script}''']"), json!({"s": value}))
    };
    let (python, quoted, bare) = ("'python3', '-c'", "f('{{ args.s }}')", "f({{ args.s }})");
    let script = |script, value| call(python, script, value).command().argv[2].trim_end().to_owned();
    assert_eq!(script(quoted, json!("my notes/b.txt")), "f('my notes/b.txt')");
    assert_eq!([script(quoted, json!("")), script(bare, json!(7))], ["f('')", "f(7)"]);
    for (script, value) in [
        (quoted, "'+g()+'"),
        (quoted, "ops@example.com"),
        (bare, "os.environ"),
        (r#"f("\"", {{ args.s }})"#, "os.environ"),
        (r#"f("got {{ args.s | tojson }}")"#, "+g()+"),
    ] {
        assert_has(call(python, script, json!(value)).unfit(), "could run as code");
    }
    for program in [
        "'python3', '-W', 'ignore', '-c'",
        "'node', '-p'",
        "'node', '--input-type', 'module', '--eval'",
        "'node', '-p', '--title=a b'",
        "'perl', '-E'",
        "'perl', '-MJSON::PP', '-Mstrict', '-e'",
        "'perl', '-e', 'use strict;', '-ne'",
        "'docker', 'run', 'ruby', 'ruby', '-r', 'json', '-e'",
    ] {
        assert_has(call(program, quoted, json!("'+g()+'")).unfit(), "could run as code");
    }
    let file = call("'perl', '-Mfeature'", "{{ args.s }}", json!("a'b.pl"));
    assert_eq!(file.command().argv[2], "a'b.pl ");
    for (program, script) in [("'node', '-p'", "+"), ("'perl', '-e'", "-f "), ("'node', '-e'", "--n;")] {
        let script = format!("{script}\"{{{{ args.s }}}}\"{{{{ 0 | safe }}}}");
        let call = Call::new(&format!("command = [{program}, '{script}']"), json!({"s": "\"+g()+\""}));
        assert_has(call.unfit(), "could run as code");
    }
    let further = Call::new("command = ['perl', '-e', '-f $ARGV[0]', '{{ args.s }}']", json!({"s": "a'b"}));
    assert_eq!(further.command().argv[3], "a'b");
    let module = Call::new("command = ['perl', \"-M{{ '' | safe }}{{ args.s }}\"]", json!({"s": "a; g()"}));
    assert_has(module.unfit(), "could run as code");
    for shell in [
        "'bash', '-c', '-o', 'pipefail'",
        "'bash', '-euo', 'pipefail', '-c'",
        "'sh', '-c', '--'",
        r#"'bash', '-c', '-{{ "eu" }}'"#,
        "'su', '-s', '/bin/sh', 'nobody', '-c'",
    ] {
        assert_eq!(call(shell, "{{ args.s }}", json!("a; b")).command().argv.last().unwrap(), "'a; b' ");
    }
}

#[test]
fn each_element_of_a_command_is_one_argument_and_a_string_is_never_templated() {
    let args = json!({"s": AWKWARD});
    let tool = "command = ['grep', '--', '{{ args.s }}']\nenv.TOKEN = '{{ secrets.token }}'\neffect = 'read'";
    let line = Call::new(tool, args.clone()).command();
    assert_eq!(line.argv, ["grep", "--", AWKWARD]);
    assert_eq!(line.env, pairs([("TOKEN", "hunter2")]));
    assert_eq!((line.writes, line.network), (false, false));

    let line = Call::new("command = 'echo {{ args.s }}'\nnetwork = true", args.clone()).command();
    assert_eq!(line.argv, ["sh", "-c", "echo {{ args.s }}"]);
    assert_eq!((line.writes, line.network), (true, true));
    let input: Value = serde_json::from_str(&line.input.unwrap()).unwrap();
    assert_eq!((&input["args"], &input["call"]["key"], input.get("secrets")), (&args, &json!(key()), None));
}

#[test]
fn built_in_tools_become_their_operations() {
    let line = Call::of("tools = ['shell']\ntimeout = '5s'", "shell", json!({"command": AWKWARD})).command();
    assert_eq!(line.argv, ["sh", "-c", AWKWARD]);
    assert_eq!((line.input, line.timeout), (None, Span::seconds(5)));

    let call = Call::of("tools = ['files']", "read_file", json!({"path": "a", "limit": 2}));
    let Ok(Operation::File(operation)) = call.tool.operation(&call.scope()) else { panic!("not a file") };
    assert_eq!(operation, FileOperation::ReadFile { path: "a".into(), offset: None, limit: Some(2) });
}

#[test]
fn a_reply_is_a_result_unless_a_gateway_gave_up_on_the_server() {
    let judge = |keys: &str, end| {
        let call = Call::new(&format!("http.url = 'https://example.com'\n{keys}"), json!({}));
        call.tool.judge_reply(end, &call.scope())
    };
    let failed = |text: &str| ToolEnd::Done(ToolResult::error(format!("The call failed {text}")));
    assert_eq!(judge("", replied(201, "made")), ToolEnd::Done(ToolResult::ok("made")));
    assert_eq!(judge("", replied(422, "no")), failed("(HTTP 422): no"));
    assert_eq!(judge("", replied(504, "")), ToolEnd::Broken("a gateway answered HTTP 504".into()));
    assert_eq!(judge("", RequestEnd::NotSent("refused".into())), ToolEnd::NotSent("refused".into()));
    assert_eq!(
        judge("http.ok = 'body.ok'", replied(200, r#"{"ok":false}"#)),
        failed(r#"(HTTP 200): {"ok":false}"#)
    );
    assert_eq!(
        judge("http.ok = 'status == 409'", replied(409, "had it")),
        ToolEnd::Done(ToolResult::ok("had it"))
    );
}

#[test]
fn a_command_that_times_out_is_in_doubt_only_if_it_could_reach_outside() {
    let tool = Call::new("command = 'deploy'\ntimeout = '5s'", json!({})).tool;
    let judge = |end| tool.judge_exit(end, EffectClass::Workspace);
    assert_eq!(judge(exited(0, None)), ToolEnd::Done(ToolResult::ok("log")));
    assert_eq!(judge(exited(0, Some("{}"))), ToolEnd::Done(ToolResult::ok("{}")));
    assert_eq!(judge(exited(2, Some("{}"))), ToolEnd::Done(ToolResult::error("log\n[exit code 2]")));

    let timed_out = || CommandEnd::TimedOut { log: "log".into() };
    assert_eq!(judge(timed_out()), ToolEnd::Done(ToolResult::error("log\n[the command timed out after 5s]")));
    assert!(matches!(tool.judge_exit(timed_out(), EffectClass::External), ToolEnd::Broken(_)));
}

#[test]
fn an_http_probe_is_believed_only_when_it_got_an_answer_that_it_understands() {
    let tool = r#"command = "open-pr"
        confirm.http.url = "https://example.com/pulls?key={{ call.key }}"
        confirm.happened = "status == 200 and body.pulls | length > 0""#;
    let call = Call::new(tool, json!({}));
    let Ok(Operation::Http(probe)) = call.tool.probe(&call.scope()) else { panic!("not HTTP") };
    assert_eq!((&*probe.method, probe.url.query()), ("GET", Some(&*format!("key={}", key()))));

    let judge = |end| call.tool.judge_probe_reply(end, &call.scope());
    assert_eq!(judge(replied(200, r#"{"pulls":[7]}"#)), Finding::Happened(r#"{"pulls":[7]}"#.into()));
    assert_eq!(judge(replied(200, r#"{"pulls":[]}"#)), Finding::DidNotHappen);
    assert_eq!(judge(replied(404, "")), Finding::DidNotHappen);
    for end in
        [replied(200, "<html>Log in"), replied(401, ""), replied(500, ""), RequestEnd::Broken("reset".into())]
    {
        assert!(matches!(judge(end), Finding::Unknown(_)));
    }
}

#[test]
fn a_2xx_that_lacks_what_a_probe_looks_for_proves_nothing() {
    let judge = |happened: &str, status, body| {
        let tool = format!(
            "command = 'send'\nconfirm.http.url = 'https://example.com'\nconfirm.happened = '{happened}'"
        );
        let call = Call::new(&tool, json!({}));
        call.tool.judge_probe_reply(replied(status, body), &call.scope())
    };
    for happened in ["body.sent", "not body.unsent", "body.count > 0"] {
        for body in ["<html>Log in", r#"{"error": "slow down"}"#] {
            assert!(matches!(judge(happened, 200, body), Finding::Unknown(_)), "{happened} of {body}");
        }
    }
    assert_eq!(judge("body.sent", 200, r#"{"sent": null}"#), Finding::DidNotHappen);
    assert_eq!(judge("body.sent is defined", 200, "{}"), Finding::DidNotHappen);
    assert_eq!(judge("body.sent", 404, "{}"), Finding::DidNotHappen);
}

#[test]
fn a_command_probe_changes_no_files_and_answers_with_0_or_3() {
    let call =
        Call::new("command = 'deploy'\nconfirm.command = ['deployed', '{{ args.v }}']", json!({"v": 2}));
    let Ok(Operation::Command(probe)) = call.tool.probe(&call.scope()) else { panic!("no command") };
    assert_eq!((probe.argv.join(" "), probe.writes), ("deployed 2".into(), false));

    assert_eq!(Tool::judge_probe_exit(exited(0, None)), Finding::Happened("log".into()));
    assert_eq!(Tool::judge_probe_exit(exited(3, None)), Finding::DidNotHappen);
    for end in [exited(1, None), CommandEnd::TimedOut { log: String::new() }] {
        assert!(matches!(Tool::judge_probe_exit(end), Finding::Unknown(_)));
    }
}

#[test]
fn a_value_fills_one_token_of_a_subject_and_cannot_reach_the_runtimes_own() {
    let tool = "nats.subject = 'orders.{{ args.id }}.get'";
    let call = Call::new(tool, json!({"id": "a-7"}));
    let Ok(Operation::Nats(request)) = call.tool.operation(&call.scope()) else { panic!("not NATS") };
    assert_eq!((&*request.subject, &*request.body), ("orders.a-7.get", r#"{"id":"a-7"}"#));
    assert!(request.headers.contains(&("Idempotency-Key".into(), key().to_string())));

    for id in ["", "a.b", "*", ">", "a b", "a\r\nPUB"] {
        assert_has(Call::new(tool, json!({"id": id})).unfit(), "cannot be part of a subject");
    }
    assert_has(Call::new(tool, json!({"id": "a".repeat(2_000)})).unfit(), "over 1024 bytes");
    for base in ["tenure", "tenure_sys", "$JS", "_INBOX"] {
        let call =
            Call { setting: with_base(base), ..Call::new("nats.subject = '{{ params.base }}.x'", json!({})) };
        assert_has(call.unfit(), "cannot publish under");
    }
}
