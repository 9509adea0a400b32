#!/usr/bin/env bash
# Runs the official MCP conformance suite against a served team: every server scenario that does not need the
# suite's own example tools, prompts or resources. It needs Node 22 or later, and `npm ci` in tests/mcp_conformance.
set -euo pipefail
cd "$(dirname "$0")/../tests/mcp_conformance"

coproc ../../.venv/bin/python server.py
trap 'kill $COPROC_PID' EXIT
read -r url <&"${COPROC[0]}"

run() {
    local revision=$1 log
    shift
    for scenario in "$@"; do
        if log=$(node node_modules/@modelcontextprotocol/conformance/dist/index.js server --url "$url" \
            --scenario "$scenario" --spec-version "$revision" --expected-failures needs_test_tools.yaml 2>&1); then
            echo "passed: $scenario $revision"
        else
            echo "$log"
            exit 1
        fi
    done
}

both=(tools-list prompts-list resources-list completion-complete server-sse-multiple-streams dns-rebinding-protection)
run 2025-11-25 "${both[@]}" server-initialize server-session-lifecycle ping logging-set-level
run 2026-07-28 "${both[@]}" server-stateless caching http-header-validation sep-2164-resource-not-found
