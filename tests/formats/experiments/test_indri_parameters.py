import pytest

from deciban.core.errors import InputError
from deciban.formats.experiments import read_topic_file


@pytest.fixture
def read_parameters(write_input):
    return lambda body: read_topic_file(write_input(f"<parameters>\n{body}\n<query>oak</query></parameters>"))


def test_queries_and_settings(write_input):
    topic_file = read_topic_file(
        write_input("""<?xml version="1.0"?> <!-- <count>1</count> -->
        <parameters>
          <index>/data/robust</index> <trecFormat>true</trecFormat> <count>50</count> <runID>ql</runID>
          <queryOffset>150</queryOffset>
          <query><type>indri</type><number>q7</number><text>#combine(
             <oak elm> r&d &amp; ash)</text></query>
          <query>#1(oak tree)</query>
        </parameters>""")
    )
    assert topic_file.topics == {"q7": "#combine( <oak elm> r&d & ash)", "151": "#1(oak tree)"}
    assert (topic_file.syntax, topic_file.settings.count, topic_file.settings.tag) == ("indri", 50, "ql")
    assert topic_file.settings.get_notes(uses_model=True) == []


@pytest.mark.parametrize(
    ("body", "model", "note"),
    [
        ("", "dirichlet(mu=2500)", ""),
        ("<rule>method:d,mu:1</rule><rule>method:dir, mu:1000</rule>", "dirichlet(mu=1000.0)", ""),
        ("<rule>method:linear,collectionLambda:0.2,documentLambda:0</rule>", "jm(smoothing=0.2)", ""),
        ("<rule>method:jm,documentLambda:0.1</rule>", "jm()", "documentLambda in the <rule> is ignored"),
        ("<rule>method:jm,field:title</rule>", "dirichlet(mu=2500)", "line 2: the <rule> is ignored"),
        ("<rule>method:two</rule>", "dirichlet(mu=2500)", "no two model"),
        ("<baseline>okapi,k1:1.0,b:0.3</baseline>", "bm25(k1=1.0, b=0.3)", "okapi is run as bm25"),
        ("<fbDocs>10</fbDocs>", "dirichlet(mu=2500)", "<fbDocs> is ignored"),
        ("<stopper><word>a</word></stopper>", "dirichlet(mu=2500)", "<stopper> is ignored"),
        (
            "<query><text>a</text><workingSetDocno>7</workingSetDocno></query>",
            "dirichlet(mu=2500)",
            "<workingSetDocno>",
        ),
    ],
)
def test_parameters_are_applied_or_reported(read_parameters, body, model, note):
    settings = read_parameters(body).settings
    assert settings.model == model
    assert [note in text for text in settings.get_notes(uses_model=True)] == ([True] if note else [])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<count>many</count>", "<count> must be a whole number"),
        ("<rule>mu:big</rule>", "mu must be a number"),
        ("<runID>a", "<runID> is never closed"),
        ("<query><number>1</number></query>", "a <query> needs one <text>"),
        ("<query><text>a</text>", "<query> is never closed"),
        ("<query><type>nexi</type><text>//a</text></query>", "queries of the type nexi"),
        ("oak", "expected a parameter"),
    ],
)
def test_invalid_parameters_report_their_line(read_parameters, body, message):
    with pytest.raises(InputError, match=f"line 2: {message}"):
        read_parameters(body)
