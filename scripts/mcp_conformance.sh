#!/usr/bin/env bash
# Runs the official MCP conformance suite's client scenarios. It needs Node 22 or later, and `npm ci` in
# tests/mcp_conformance. With no arguments it runs each scenario at each revision that requires it.
set -euo pipefail
cd "$(dirname "$0")/../tests/mcp_conformance"

suite=node_modules/@modelcontextprotocol/conformance

# One at a time: the suite would start them all at once, and some measure the client's timing.
run() {
    local log
    if log=$(node "$suite/dist/index.js" client --command "../../.venv/bin/python client.py" "$@" 2>&1); then
        echo "passed: $*"
    else
        echo "$log"
        exit 1
    fi
}

if [ $# -gt 0 ]; then
    run "$@"
    exit
fi
for revision in 2025-11-25 2026-07-28; do
    for scenario in $(sed -n '/^client:/,/^$/s/^  - //p' "$suite/requirements/$revision.yaml"); do
        run --scenario "$scenario" --spec-version "$revision"
    done
done
for scenario in json-schema-2020-12-preservation auth/client-credentials-{basic,jwt}; do
    run --scenario "$scenario"
done
