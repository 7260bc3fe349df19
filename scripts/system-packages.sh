#!/bin/sh
# Installs those of the named tools that are missing, with the system's package manager.
# Usage: system-packages.sh [redis] [postgres] [luacheck] [openssl] [chromium] [venv] [compiler]
set -eu

has() {
    for program in "$@"; do
        command -v "$program" >/dev/null && return
    done
    return 1
}

missing="" debian="" homebrew=""
lacks() {
    missing="$missing $1" debian="$debian $2" homebrew="$homebrew $3"
}

for tool in "$@"; do
    case $tool in
    redis) has redis-server valkey-server || lacks redis-server redis-server redis ;;
    # Debian keeps its programs off PATH.
    postgres) has postgres /usr/lib/postgresql/*/bin/postgres || lacks postgres postgresql postgresql ;;
    luacheck) has luacheck || lacks luacheck lua-check luacheck ;;
    openssl) has openssl || lacks openssl openssl openssl ;;
    # Homebrew has no working build of it, so there the browser tests skip.
    chromium) has chromium chromium-browser || ! has apt-get || lacks chromium chromium "" ;;
    # Debian's Python cannot make a virtual environment without a second package.
    venv) "${PYTHON:-python3}" -c "import ensurepip" 2>/dev/null || lacks venv python3-venv python ;;
    # pip builds uWSGI, for the tests, from its source.
    compiler)
        has cc || lacks cc build-essential gcc
        headers=$("${PYTHON:-python3}" -c "import sysconfig; print(sysconfig.get_path('include'))")
        [ -f "$headers/Python.h" ] || lacks Python.h python3-dev python
        ;;
    *) echo "$0: unknown tool: $tool" >&2 && exit 2 ;;
    esac
done
[ -n "$missing" ] || exit 0

if has apt-get; then
    sudo=""
    if [ "$(id -u)" != 0 ]; then
        has sudo || { echo "Missing:$missing. As root, run: apt-get install$debian" >&2 && exit 1; }
        sudo="sudo "
    fi
    echo "Missing:$missing. Running: ${sudo}apt-get install$debian"
    # One unreachable source must not stop an install from the others.
    $sudo apt-get update -qq || true
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $debian >/dev/null
elif has brew; then
    echo "Missing:$missing. Running: brew install$homebrew"
    brew install $homebrew
else
    echo "Missing:$missing. There is no apt-get or Homebrew here; use your package manager." >&2
    exit 1
fi
