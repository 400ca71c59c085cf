#!/bin/sh
# Installed as jobq: runs the command on the first of Lua 5.4, Lua 5.5 and LuaJIT that jobq is installed for.
self=$(readlink -f "$0")
[ -x "${self%/*}/jobq-5.4" ] && exec "${self%/*}/jobq-5.4" "$@"
[ -x "${self%/*}/jobq-5.5" ] && exec "${self%/*}/jobq-5.5" "$@"
exec "${self%/*}/jobq-luajit" "$@"
