import re

from tests.web.dashboard import Dashboard

MARKING = "steps: {s: {action: {apicall: mark ran}}}"


def test_nothing_shows_without_a_login_and_a_link_works_once(site, dashboard):
    site.write("payroll", MARKING)
    task = site.execute("payroll")
    stranger = dashboard.client()
    for path in (
        "/",
        "/procedures/payroll",
        f"/tasks/{task}",
        "/api/v1/tasks",
        "/api/v1/openapi.json",
        "/nowhere",
        "/login?code=x",
    ):
        answer = stranger.get(path)
        assert answer.status_code == 401 and "payroll" not in answer.text
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    browser = dashboard.client()
    assert "HttpOnly" in browser.get(dashboard.first_link).headers["Set-Cookie"]
    assert "payroll" in browser.get("/").text
    assert "has been used" in stranger.get(dashboard.first_link).text
    (session,) = browser.cookies.values()
    assert stranger.get("/api/v1/tasks", headers={"Authorization": f"Bearer {session}"}).status_code == 401
    assert not [path for path in (site.root / "state-web").iterdir() if session in path.name + path.read_text()]
    assert site.checker("web", "logout").returncode == 0
    assert browser.get("/").status_code == 401


def test_a_second_checker_web_gives_another_link_and_sessions_outlive_a_restart(site):
    first = Dashboard(site)
    browser = first.client()
    link = site.checker("web").stdout.split()[-1]
    assert browser.get(link).status_code == 303
    assert "The daemon is not available" in browser.get("/").text
    first.process.terminate()
    first.process.wait()
    site.start()
    Dashboard(site, "--listen", first.url.removeprefix("http://"))
    assert "No jobs yet" in browser.get("/").text


def test_a_link_and_a_token_expire(site):
    site.use_fake_clock()
    site.set_clock("2027-03-01T12:00:00")
    site.start()
    dashboard = Dashboard(site)
    token = dashboard.with_token("short", "--expires", "10m")
    assert token.get("/status").status_code == 200
    site.set_clock("2027-03-01T12:16:00")
    assert (token.get("/status").status_code, dashboard.client().get(dashboard.first_link).status_code) == (401, 401)


def test_a_login_during_a_brief_jump_of_the_clock_deletes_no_token(site):
    site.use_fake_clock()
    site.set_clock("2027-03-01T12:00:00")
    site.json("web", "token", "create", "ci", "--expires", "1d")
    site.set_clock("2027-04-10T12:00:00")
    site.json("web", "login")
    site.set_clock("2027-03-01T12:01:00")
    assert [token["name"] for token in site.json("web", "token", "list")] == ["ci"]


def test_it_is_read_only_by_default(site):
    site.write("p", MARKING)
    site.start()
    dashboard = Dashboard(site)
    browser = dashboard.with_session()
    assert "Run…" not in browser.get("/procedures/p").text
    for path in ("/procedures/p/run", "/procedures/p/pause", "/tasks/p/cancel", "/tasks/p/retry", "/tasks/p/approve"):
        assert [browser.post(prefix + path).status_code for prefix in ("", "/api/v1")] == [403, 403]
    assert "actions: true" in dashboard.with_token().post("/procedures/p/run").json()["error"]
    assert site.tasks() == []


def test_host_and_origin_are_checked_also_behind_a_proxy(site):
    site.configure("web: {actions: true, url: 'https://Jobs.example.com/'}")
    site.write("p", MARKING)
    site.start()
    dashboard = Dashboard(site)
    assert dashboard.first_link.startswith("https://jobs.example.com/login?code=")
    proxy = dashboard.client(headers={"Host": "jobs.example.com"})
    cookie = proxy.get(dashboard.first_link.removeprefix("https://jobs.example.com")).headers["Set-Cookie"]
    assert "Secure" in cookie
    proxy.headers["Cookie"] = cookie.partition(";")[0]
    for host in ("evil.example.com", "127.0.0.1.example.com", "localhost@evil.example.com", "192.0.2.1"):
        assert proxy.get("/", headers={"Host": host}).status_code == 400
    for origin in ({}, {"Origin": "null"}, {"Origin": "https://evil.example.com"}, {"Origin": "http://127.0.0.1:1"}):
        assert proxy.post("/procedures/p/run", headers=origin).status_code == 403
    assert site.tasks() == []
    assert proxy.post("/procedures/p/run", headers={"Origin": "https://jobs.example.com"}).status_code == 303


def test_a_token_reaches_only_what_it_was_made_for(site, dashboard):
    site.write("release", MARKING)
    site.write("payroll", MARKING)
    other = site.execute("payroll")
    deploy, viewer = (
        dashboard.with_token("deploy", "--procedure", "release"),
        dashboard.with_token("viewer", "--read-only"),
    )
    assert deploy.post("/procedures/release/run").status_code == 202
    assert [task["task_name"] for task in deploy.get("/tasks?procedure=release").json()] == ["release"]
    for path in (
        "/tasks",
        "/procedures",
        "/procedures/payroll/source",
        f"/tasks/{other}",
        f"/tasks/{other}/logs/stdout/raw",
    ):
        assert (deploy.get(path).status_code, viewer.get(path).status_code) == (403, 200)
    assert (
        deploy.post("/procedures/payroll/run").status_code == deploy.post(f"/tasks/{other}/cancel").status_code == 403
    )
    assert viewer.post("/procedures/release/run").status_code == 403
    (site.procedures / "release.yaml").unlink()
    site.checker("reload")
    assert deploy.post("/procedures/release/run").json() == {"error": "unknown procedure 'release'"}
    assert "already a token" in site.checker("web", "token", "create", "deploy").stderr
    site.checker("web", "token", "revoke", "deploy")
    assert deploy.post("/procedures/release/run").status_code == 401
    assert [token["name"] for token in site.json("web", "token", "list")] == ["viewer"]


def test_the_source_is_shown_without_its_secrets_even_when_broken(site, dashboard):
    text = """
        # Пароль
        x-shared: &shared {secret: yes}
        vars:
          a: {<<: *shared, default: "one-\\x50w"}
          b:
            default: |
              two-Pw
              three-Pw
            secret: true
        steps: {s: {action: {http: "https://me:four-Pw@example.com"}}}
        config: {notify: {url: "tgram://five-Pw/1"}}
        LAST
    """
    browser = dashboard.with_session()
    for last, said in (("", "x-shared"), ("typo: 1", "typo"), ("}{", "cannot be picked out")):
        site.write("p", text.replace("LAST", last))
        page = browser.get("/procedures/p").text
        assert said in page and not re.search("(one|two|three|four|five)-", page)
        if last == "typo: 1":
            assert re.search("<li class=faulty><code><b>typo:.*unknown key", page)


def test_a_slip_of_the_pen_does_not_put_a_secret_in_the_source(site, dashboard):
    api = dashboard.with_token()
    site.write("p", f"vars: {{key: {{secret: true, default: old-Pw}}}}\n{MARKING}")
    site.checker("reload")
    for slip in (
        "vars: {key: {secrte: true, default: new-Pw}}",
        "vars: {other: {secret: true, defualt: new-Pw}}",
        "vars: {other: {secret: true, default: old-Pw, default: new-Pw}}",
        "vars: {other: {secret: true, default: !new-Pw }}",
        "vars: {other: {secret: true, visibility: public}}\nconfig: {schedule: {cron: daily, vars: {other: new-Pw}}}",
        "config: {notfy: {url: 'tgram://new-Pw/1'}}",
    ):
        site.write("p", f"{slip}\n{MARKING}")
        site.checker("reload")
        text = api.get("/procedures/p/source").json()["text"]
        assert MARKING in text and "-Pw" not in text


def test_bad_settings_are_refused_with_the_fix(site, web):
    assert "Address already in use; set 'web.listen'" in site.checker("web", "--listen", web.address).stderr
    site.configure("web: {listen: nowhere, url: 'https://example.com/jobs'}")
    done = site.checker("web")
    assert done.returncode == 2 and "like 127.0.0.1:8470" in done.stderr and "with no path" in done.stderr
