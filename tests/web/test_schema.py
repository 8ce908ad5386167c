"""Schemathesis generates valid and invalid requests from the OpenAPI description, and validates the responses."""

import os
import subprocess
import sys
from pathlib import Path

from deciban.web.api.operations import OPERATIONS

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
GENERATION_OPTIONS = (
    ["--max-examples=100"]
    if os.environ.get("DECIBAN_THOROUGH")
    else ["--max-examples=12", "--phases=fuzzing", "--seed=1"]
)


def test_generated_requests_get_documented_responses(serve, index, tmp_path):
    index.save_query("year", "flutter")
    url = serve(index, writable=True).base_url.join("/api/openapi.json")
    program = [
        Path(sys.executable).with_name("schemathesis"),
        "--config-file",
        Path(__file__).with_name("schemathesis.toml"),
    ]
    options = [
        "--checks",
        CHECKS,
        "--no-color",
        "--request-timeout=300",
        "--suppress-health-check=all",
        *GENERATION_OPTIONS,
    ]
    result = subprocess.run(
        [*program, "run", str(url), *options], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, "\n".join(line[:500] for line in (result.stdout + result.stderr).splitlines())
    assert f"Tested: {len(OPERATIONS)}" in result.stdout
