# shellcheck shell=bash
# Sets up podman, a private Docker daemon and their base image, for .ci/run.
# A function that takes an argument takes a scratch folder.

# Podman inside a container or a small VM: crun refuses some cgroup layouts, there is no systemd,
# and podman's default limits may be above the hard ones.
configure_podman() {
    export CONTAINERS_CONF="$1/containers.conf"
    cat >"$CONTAINERS_CONF" <<END
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
END
}

# The cgroup that limits this script's memory: on cgroup v1 the memory controller's, else the one.
own_cgroup() {
    local path
    path=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
    echo "${path:-$(sed -n 's/^0:://p' /proc/self/cgroup)}"
}

# Start a daemon that shares nothing with any Docker on this machine, and point DOCKER_HOST at it.
start_docker() {
    local home="$1/docker" package
    mkdir -p "$home/packages"
    # Unpacked, not installed: installing would start a service, or replace the machine's Docker.
    (cd "$home/packages" &&
        apt-get download -qq -oAPT::Sandbox::User=root docker.io containerd tini)
    for package in "$home"/packages/*.deb; do
        dpkg-deb --extract "$package" "$home/programs"
    done
    export DOCKER_HOST="unix://$home/docker.sock" DOCKER_CONFIG="$home/client"
    mkdir "$DOCKER_CONFIG"
    echo '{}' >"$DOCKER_CONFIG/config.json" # podman reads it too, and fails without it
    export WHEELBUILDER_TEST_DOCKER_HOST="$DOCKER_HOST"
    # Its own client too, as a newer one may refuse this daemon's API.
    export PATH="$home/programs/usr/bin:$home/programs/usr/sbin:$PATH"

    # Left alone, Docker puts containers in a top-level cgroup, outside this job's limits.
    docker_cgroup="$(own_cgroup)"
    docker_cgroup="${docker_cgroup%/}/wheelbuilder-ci-$$"
    echo "{\"deprecated-key-path\": \"$home/key.json\"}" >"$home/daemon.json"
    # In its own namespaces, it sees no other containerd in /run and changes no network setting.
    unshare --mount --net sh -ec 'mount -t tmpfs tmpfs /run; exec "$@"' sh \
        dockerd --host="$DOCKER_HOST" --config-file="$home/daemon.json" \
        --data-root="$home/data" --exec-root=/run/docker --pidfile="$home/pid" \
        --iptables=false --bridge=none \
        --exec-opt=native.cgroupdriver=cgroupfs --cgroup-parent="$docker_cgroup" \
        >"$home/log" 2>&1 &
    docker_pid=$!

    local deadline=$((SECONDS + 120))
    until docker version >/dev/null 2>&1; do
        if ! kill -0 "$docker_pid" 2>/dev/null || ((SECONDS > deadline)); then
            echo "the Docker daemon did not start:" >&2
            tail -n 30 "$home/log" >&2
            return 1
        fi
        sleep 0.5
    done
}

# Stop the daemon, which stops its containers, and remove the cgroups that it leaves.
stop_docker() {
    [ -n "${docker_pid:-}" ] || return 0
    kill "$docker_pid" 2>/dev/null || true
    wait "$docker_pid" || true
    rmdir /sys/fs/cgroup{,/*}"$docker_cgroup" 2>/dev/null || true
}

# Turn the address of an apt source into one that debootstrap takes. GitHub's runners have
# `mirror+file:LIST`, where each line of LIST is a mirror, perhaps with attributes after it.
plain_mirror() {
    local list
    case "$1" in
    mirror+file:*)
        list=${1#mirror+file:}
        awk '$1 ~ /^[a-z]+:/ { sub(/\r$/, ""); print $1; found = 1; exit } END { exit !found }' \
            "${list%/}" || { echo "$1 lists no mirror" >&2; return 1; }
        ;;
    *) echo "$1" ;;
    esac
}

# Give both engines a base image made from this machine's apt mirror, so that no registry is needed.
make_base_image() {
    export WHEELBUILDER_BASE_IMAGE=localhost/wheelbuilder-base:ci
    if ! podman image exists "$WHEELBUILDER_BASE_IMAGE"; then
        local ID VERSION_CODENAME suite source mirror
        eval "$(grep -E '^(ID|VERSION_CODENAME)=' /etc/os-release)"
        suite=$VERSION_CODENAME
        if [ "$ID" = debian ]; then
            suite=bullseye # an older glibc than this machine's
        fi
        # shellcheck disable=SC2016
        source=$(apt-get indextargets --format '$(REPO_URI)' "Release: $VERSION_CODENAME" | sed -n 1p)
        mirror=$(plain_mirror "$source")
        debootstrap --variant=minbase "$suite" "$1/base" "$mirror" >/dev/null
        tar -C "$1/base" -c . | podman import --quiet - "$WHEELBUILDER_BASE_IMAGE"
    fi
    podman save --quiet "$WHEELBUILDER_BASE_IMAGE" | docker load --quiet
}
