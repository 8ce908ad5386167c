import json

import pytest

from deciban import FilterWarning, UnknownFieldError, web


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("search?q=flutter&where={}!=1", None),
        ("search?boolean=flutter AND {}:[1 TO 2]", None),
        ("facets?where={}=1", None),
        ("facets?field=year&field={}", None),
        ("explain?q=flutter&id=a&where={}=1", None),
        ("review?q=flutter&where={}=1", None),
        ("batch", {"queries": ["flutter"]}),
        ("review/undo", {"q": "flutter"}),
    ],
)
def test_a_misspelled_field_is_an_error_and_another_unknown_field_is_a_note(client, path, body):
    def send_request(field):
        if body:
            return client.post(f"/api/{path}", json=body | {"where": [f"{field} = 1"]})
        return client.get(f"/api/{path.format(field)}")

    response = send_request("Year")
    assert response.status_code == 400
    assert response.json()["error"] == "no document has the field 'Year'; did you mean 'year'?"
    for _ in range(2):
        (note,) = send_request("colour").json()["notes"]
        assert note.startswith("no document has the field 'colour'; the index has ")
    assert "notes" not in send_request("year").json()


def test_an_export_has_its_note_in_a_header(client):
    field = "色\r\nx-injected: 1"
    response = client.get("/api/export", params={"q": "flutter", "where": json.dumps({field: 1})})
    assert json.loads(response.headers["deciban-note"]).startswith(f"no document has the field {field!r}")
    assert "x-injected" not in response.headers


def test_configured_facets_are_validated_at_startup(index):
    with pytest.raises(UnknownFieldError, match="did you mean 'year'"):
        web.create_app(index, facets=["yaer"])
    with pytest.warns(FilterWarning, match="colour"):
        web.create_app(index, facets="colour")
