#!/bin/sh
# A throwaway PostgreSQL cluster on a free loopback port, for tests.
#
#   scripts/postgres.sh start DIR     create it in DIR if need be, start it, and print its URL
#   scripts/postgres.sh halt DIR      stop it as a crash would; start brings it back on the same port
#   scripts/postgres.sh stop DIR      stop it and delete DIR
#
# As root it runs as the postgres user, who must be able to reach DIR: use one from `mktemp -d`.
set -eu

fail() { echo "$1" >&2; exit 1; }
[ $# -eq 2 ] || fail "usage: $0 start|halt|stop DIR"
command=$1
case $2 in /*) dir=$2 ;; *) dir=$PWD/$2 ;; esac

# Debian keeps the server's programs off the PATH.
for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done
pg_ctl=$(command -v pg_ctl) || fail "PostgreSQL is not installed: pg_ctl is not on the PATH."

as_owner() {
    if [ "$(id -u)" -eq 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}
running() { as_owner "$pg_ctl" -D "$dir/data" status >/dev/null 2>&1; }

create() {
    mkdir -p "$dir"
    [ -z "$(ls -A "$dir")" ] || fail "$dir is not empty, and holds no cluster of this script's."
    [ "$(id -u)" -ne 0 ] || chown postgres "$dir"
    (umask 077 && python3 -c 'import secrets; print(secrets.token_hex(12))' >"$dir/password")
    [ "$(id -u)" -ne 0 ] || chown postgres "$dir/password"
    as_owner "$(dirname "$pg_ctl")/initdb" -D "$dir/data" -U tasuki --pwfile "$dir/password" \
        -A scram-sha-256 -E UTF8 --no-locale --no-sync >/dev/null
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])' >"$dir/port"
}

halt() {
    [ -f "$dir/port" ] && [ -f "$dir/data/PG_VERSION" ] || fail "$dir holds no cluster of this script's."
    if running; then as_owner "$pg_ctl" -D "$dir/data" -m immediate -w stop >/dev/null; fi
}

case $command in
start)
    [ -f "$dir/port" ] || create
    port=$(cat "$dir/port")
    running || as_owner "$pg_ctl" -D "$dir/data" -l "$dir/log" -w start </dev/null >/dev/null \
        -o "-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories=''" || fail "$(cat "$dir/log")"
    echo "postgresql://tasuki:$(cat "$dir/password")@127.0.0.1:$port/postgres"
    ;;
halt) halt ;;
stop) halt && rm -rf "$dir" ;;
*) fail "usage: $0 start|halt|stop DIR" ;;
esac
