#!/bin/sh
# Installed as jobq: runs the command on Lua 5.4 if jobq is installed for that, and otherwise on LuaJIT.
self=$(readlink -f "$0")
[ -x "${self%/*}/jobq-5.4" ] && exec "${self%/*}/jobq-5.4" "$@"
exec "${self%/*}/jobq-luajit" "$@"
