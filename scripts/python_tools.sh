# shellcheck shell=bash
# Source this in the root of the checkout, after packages.sh.

# Runs ruff or mypy from a virtual environment. The versions are fixed, so that a new release fails no old code.
python_tool() {
  local environment=build-ci/python versions=(ruff==0.16.9 mypy==1.20.0)
  if ! grep -sqxF "${versions[*]}" $environment/versions; then
    install_packages python3-venv
    python3 -m venv $environment
    $environment/bin/pip install --quiet "${versions[@]}"
    echo "${versions[*]}" >$environment/versions
  fi
  "$environment/bin/$1" "${@:2}"
}
