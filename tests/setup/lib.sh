# shellcheck shell=bash
# The ways to get a tool. Callers set $tools, and $scratch to an empty folder.
: "${tools:?}" "${scratch:?}"

# need PROGRAM HOW: stop, and say how to get a program that the set-up itself runs.
need() {
  command -v "$1" >/dev/null && return
  echo "$1 is missing: $2" >&2
  return 1
}

# from_path NAME PROGRAM VERSION_PATTERN [VERSION_ARGUMENT]: use the machine's copy, if its version fits.
from_path() {
  local found
  found=$(command -v "$2") || return 1
  [[ $("$found" "${4:---version}" 2>&1) =~ $3 ]] || return 1
  ln -sfn "$(realpath --no-symlinks "$found")" "$tools/bin/$1"
}

# debian_unpack SUITE PACKAGE: unpack a signed Debian package into $scratch/SUITE.
# apt gets a state folder of its own, so this needs no root and changes nothing on the machine.
debian_unpack() {
  local keyring=/usr/share/keyrings/debian-archive-keyring.gpg state=$scratch/apt-$1
  need apt-get "without it, put $2 on PATH"
  if [[ ! -f $keyring ]]; then
    echo "Debian's signing keys are missing: sudo apt-get install debian-archive-keyring" >&2
    return 1
  fi
  local apt=(apt-get -qq -o "Dir::State=$state" -o "Dir::State::status=/dev/null" -o "Dir::Cache=$state"
    -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=-"
    -o "Acquire::Languages=none" -o "APT::Sandbox::User=$(id -un)")
  if [[ ! -e $state/updated ]]; then
    mkdir -p "$state/lists/partial"
    echo "deb [signed-by=$keyring] ${DEBIAN_MIRROR:-http://deb.debian.org/debian} $1 main" >"$state/sources.list"
    "${apt[@]}" update --error-on=any
    touch "$state/updated"
  fi
  (cd "$state" && "${apt[@]}" download "$2")
  dpkg-deb --extract "$state/$2"_*.deb "$scratch/$1"
}

# from_debian NAME SUITE PROGRAM: a program out of the Debian package of the same name.
from_debian() {
  debian_unpack "$2" "$3"
  "$scratch/$2/usr/bin/$3" --version
  mv "$scratch/$2/usr/bin/$3" "$tools/bin/$1"
}

# conda_env NAME SPEC...: a conda-forge environment in $tools/env/NAME.
conda_env() {
  need micromamba "see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  rm -rf "$tools/env/$1"
  micromamba create --quiet --yes --prefix "$tools/env/$1" --override-channels --channel conda-forge "${@:2}"
}

# from_conda NAME SPEC...: the program NAME from conda-forge.
from_conda() {
  conda_env "$@"
  ln -sfn "../env/$1/bin/$1" "$tools/bin/$1"
}
