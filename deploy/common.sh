# shellcheck shell=bash
# Set-up shared by deploy/quickstart, tests/run and .ci/: Debian packages and build folders.

# Package names carry no version, so that newer Debian and Ubuntu releases have them too.
# shellcheck disable=SC2034  # read by the scripts that source this file
readonly BUILD_PACKAGES=(
    gcc libc6-dev cmake ninja-build pkgconf protobuf-c-compiler libprotobuf-c-dev libev-dev librocksdb-dev
    libisal-dev libinih-dev libsodium-dev libjansson-dev libyajl-dev uthash-dev libwslay-dev libmd-dev
    libjemalloc-dev libmicrohttpd-dev libsystemd-dev libssl-dev libcurl4-openssl-dev liblz4-dev libzstd-dev
    libpq-dev librabbitmq-dev
)

# For the tests with ActiveMQ's client; libactivemq-java also has its broker.
# shellcheck disable=SC2034
readonly JAVA_PACKAGES=(default-jdk-headless libactivemq-java libslf4j-java junit4)

die() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# sudo may ask for a password only where somebody can answer.
can_sudo() {
    command -v sudo >/dev/null && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }
}

# need_packages NAME...: installs those that are missing, or prints the command and exits.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu. Going on, assuming that it has the equivalents of: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    local install=(apt-get install --yes --no-install-recommends "${missing[@]}")
    if ((EUID != 0)); then
        can_sudo || die "packages are missing. Run this as root, then try again:
    apt-get update && ${install[*]}"
        as_root=(sudo)
    fi
    echo "Installing missing packages: ${missing[*]}"
    # One broken package source fails the update, although the others may have all that is needed.
    "${as_root[@]}" apt-get update -qq || echo "apt-get update failed; trying the lists at hand" >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive "${install[@]}" -qq </dev/null ||
        die "could not install: ${missing[*]}"
}

# unpack_packages FOLDER NAME...: for those whose installation would start a service. The folder must not exist.
unpack_packages() (
    folder=$(realpath --canonicalize-missing "$1")
    scratch=$(mktemp --directory "$folder.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || exit
    # Package lists of its own are up to date, and need no root.
    mkdir -p lists/partial
    apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update || echo "apt-get update failed; trying the lists that it got" >&2
    "${apt[@]}" download "${@:2}" || exit
    for package in *.deb; do
        dpkg-deb --extract "$package" root || exit
    done
    mv --no-target-directory root "$folder"
)

# configure FOLDER [CMAKE_OPTION...]: a folder that exists keeps its generator and its other options.
configure() {
    local folder=$1 generator=()
    shift
    [[ -f $folder/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake -S . -B "$folder" "${generator[@]}" --log-level=WARNING "$@"
}

# compile FOLDER [CMAKE_BUILD_OPTION...]
compile() {
    cmake --build "$1" --parallel "$(nproc)" "${@:2}"
}
