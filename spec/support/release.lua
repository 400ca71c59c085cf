-- Released versions of jobq, built from this repository's history into build/releases and kept there.
local Lab = require("spec.support.lab")

local release = { FORMAT_1 = "4a97d99", FORMAT_2 = "2822724" }

-- Spec files run side by side, so the build is under a lock. The options of a calling `make` must not reach it.
local BUILD = [[
set -e
mkdir -p build/releases/COMMIT
exec 9>build/releases/COMMIT.lock
flock 9
if [ ! -e build/releases/COMMIT/built ]; then
  git archive -o build/releases/COMMIT.tar COMMIT
  tar -xf build/releases/COMMIT.tar -C build/releases/COMMIT
  env -i PATH="$PATH" make -s -j2 -C build/releases/COMMIT all
  touch build/releases/COMMIT/built
fi
]]

--- Builds a release if need be. Returns the `interpreter` of `lab:lua` and `lab:worker` that runs programs on it.
function release.interpreter(lab, commit)
  local output, status = lab:shell((BUILD:gsub("COMMIT", commit)), 600)
  assert(status == 0, ("cannot build release %s; a shallow clone lacks it: %s"):format(commit, output))
  return { "env", "-u", "JOBQ_BUILD", "build/releases/" .. commit .. "/tools/run", Lab.LUA }
end

return release
