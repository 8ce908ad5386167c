import shutil

import pytest

from deciban.core import errors
from deciban.web import limits

JSON = {"content-type": "application/json"}


def test_invalid_search_parameters_return_400_with_the_cause(client):
    for parameters, message in [
        ({"k": limits.MAX_HITS + 1}, "`k`"),
        ({"k": "many"}, "`k`"),
        ({"k": [1, 2]}, "more than once"),
        ({"query": "flutter"}, "unknown field `query`"),
        ({"min_probability": "nan"}, "min_probability"),
        ({"model": "bm26"}, "unknown model"),
        ({"model": "fusion(weights='weights.json')"}, "must come from Weights.load"),
        ({"where": "year >"}, "of the filter"),
        ({"within": "nothing"}, "no query is saved"),
        ({"q": "x" * (limits.MAX_QUERY_LENGTH + 1)}, "`q`"),
        ({"boolean": "ab " * limits.MAX_QUERY_NODES}, "terms and operators"),
        ({"boolean": "ab* " * (limits.MAX_WILDCARDS + 1)}, "wildcards"),
        ({"boolean": "a*"}, "2 characters"),
        ({"boolean": '"a b" ' * (limits.MAX_WINDOWS + 1)}, "windows"),
        ({"syntax": "indri", "q": "#wildcard[99999](fl)"}, "words for a wildcard"),
        ({"syntax": "indri", "q": "#combine(" * 40 + "a" + ")" * 40}, "nesting"),
        ({"syntax": "indri", "q": f"#need({'ab ' * 9})"}, "formulations"),
        ({"syntax": "indri", "q": "#combine[passage500:1](flutter)"}, "passages"),
    ]:
        response = client.get("/api/search", params={"q": "flutter"} | parameters)
        assert response.status_code == 400, parameters
        assert message in response.json()["error"]
    assert "UTF-8" in client.get("/api/search?q=%ff").json()["error"]
    error_body = client.get("/api/search?q=wing&boolean=thin+(skin").json()
    assert (error_body["parameter"], error_body["column"]) == ("boolean", 6)


def test_invalid_bodies_are_rejected_with_the_cause(serve, index):
    client, oversized_body = serve(index, writable=True), b" " * (limits.MAX_BODY_BYTES + 1)
    for path, content, status, message in [
        ("batch", b"{", 400, "truncated"),
        ("batch", b'{"queries": ["\xff"]}', 400, "UTF-8"),
        ("batch", b'{"k": 1000, "queries": [%s"a"]}' % (b'"a",' * 30), 400, "hits"),
        ("batch", b'{"syntax": "boolean", "queries": [%s"a"]}' % (b'"ab*",' * 70), 400, "wildcards"),
        ("batch", oversized_body, 413, "1 MiB"),
        ("batch", iter([oversized_body[:9], oversized_body[9:]]), 413, "1 MiB"),
        ("judge", b'{"grades": {"a": 1}}', 400, "a query is required"),
        ("judge", b'{"q": "wing", "grades": {"a": 1, "z": 1}}', 404, "'z'"),
        ("documents", b'{"documents": [{"a": %s' % (b"[" * 100_000), 400, "nested"),
        ("documents", b'{"documents": [{"id": "x"}, {"id": 1.5}]}', 400, "record 2"),
    ]:
        response = client.post(f"/api/{path}", content=content, headers=JSON)
        assert (response.status_code, message in response.json()["error"]) == (status, True), response.text
    assert client.post("/api/judge", content='{"q": "wing", "grades": {"a": 1}}').status_code == 415
    assert not index.judgments()
    assert "x" not in index


def test_engine_errors_do_not_return_500_or_reveal_paths(client, index, monkeypatch):
    error_types = [
        error_type
        for error_type in vars(errors).values()
        if isinstance(error_type, type) and error_type is not errors.QuerySyntaxError
    ]
    for error_type in set(error_types) - {errors.UnknownDocumentError, errors.UnknownFieldError, errors.FilterWarning}:

        def raise_error(*_, error_type=error_type, **__):
            raise error_type(f"{index.path}/file is at fault")

        with monkeypatch.context() as patch:
            patch.setattr(index, "search", raise_error)
            response = client.get("/api/search?q=wing")
        expected_class = 5 if error_type in (errors.SearchTimeoutError, errors.SearchCancelledError) else 4
        assert (response.status_code // 100, index.path.name in response.text) == (expected_class, False), error_type
    shutil.rmtree(index.path)
    assert client.get("/api/health").json() == {"error": "the index no longer exists"}


def test_only_static_files_are_served(client):
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]
    assert client.get("/static/js/main.js").headers["content-type"].startswith("text/javascript")
    for path in ("/static/..%2Fapp.py", "/static/%2Fetc%2Fpasswd", "/docs", "/api/nothing"):
        assert client.get(path).status_code == 404


def test_cross_site_requests_can_neither_read_nor_write(serve, index):
    client = serve(index, hosts=["search.example"])
    server_origin = str(client.base_url).rstrip("/")
    for headers, status in [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]"}, 200),
        ({"host": "Search.Example"}, 200),
        ({"origin": server_origin, "sec-fetch-site": "same-origin"}, 200),
        ({"origin": "https://search.example"}, 200),
        ({"host": "other.example"}, 403),
        ({"host": "localhost.other.example"}, 403),
        ({"host": "localhost@other.example"}, 403),
        ({"host": "other.example", "origin": "http://other.example"}, 403),
        ({"host": "search.example:8000", "origin": "http://search.example:9000"}, 403),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
    ]:
        assert client.get("/api/health", headers=headers).status_code == status, headers
        client.post("/api/judge", json={"q": "wing", "grades": {"b": 1}}, headers=headers)
        assert index.withdraw("wing") == (status == 200)


@pytest.mark.parametrize("path", ["/api/health", "/openapi.json"])
def test_the_token_is_required_except_for_static_files(serve, index, path):
    client = serve(index, token="sesame")
    for authorization, status in [
        ("Bearer sesame", 200),
        ("Bearer sesam", 401),
        ("sesame", 401),
        (b"Bearer \xff", 401),
    ]:
        assert client.get(path, headers={"authorization": authorization}).status_code == status
    assert (client.get(path).status_code, client.get("/").status_code) == (401, 200)
