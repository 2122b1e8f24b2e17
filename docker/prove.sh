#!/bin/bash
# Runs a built image under the conditions it promises to meet, with no container engine: an unknown uid, a read-only
# root, no network and no GPU. Needs root and buildah.
#
#   docker/prove.sh IMAGE [SCAN]
#
# SCAN is a folder with one real DICOM series, for the default skull stripping. Without it a synthetic one is used.
set -euo pipefail
image=$1
scan=${2:+$(realpath "$2")}
checkout=$(dirname "$(dirname "$(realpath "$0")")")
work=$(mktemp -d)
container=$(buildah from --pull-never "$image")
trap 'buildah rm "$container" >/dev/null; rm -rf "$work"' EXIT
root=$(buildah mount "$container")
mkdir "$work/root"
install -d -m 1777 "$work/tmp" "$work/data" "$work/data/scan" "$work/data/examples"

configured() { buildah inspect --type image --format "{{range .OCIv1.Config.$1}}{{println .}}{{end}}" "$image"; }
mapfile -t variables < <(configured Env | grep .)
mapfile -t entry_point < <(configured Entrypoint | grep .)

# The mounts belong to the new namespace, and go with it.
enter() {
    mount --bind -o ro "$root" "$work/root"
    mount -t proc proc "$work/root/proc"
    mount --rbind /dev "$work/root/dev"
    mount -t tmpfs -o size=64m shm "$work/root/dev/shm"
    mount --bind "$work/tmp" "$work/root/tmp"
    mount --bind "$work/data" "$work/root/data"
    mount --bind -o ro "$checkout/examples" "$work/root/data/examples"
    [ -z "$scan" ] || mount --bind -o ro "$scan" "$work/root/data/scan"
    exec chroot --userspec=54321:54321 "$work/root" env --default-signal --ignore-environment --chdir=/data "$@"
}
export -f enter
export root work checkout scan
isolated=(unshare --mount --net --pid --fork bash -ec 'enter "$@"' enter "${variables[@]}")
inside() { echo -e "\n\$ $*" >&2; "${isolated[@]}" "$@"; }
adpipe() { inside "${entry_point[@]}" "$@"; }

inside sh -ec '[ "$(id -u)" = 54321 ]; ! touch /var/tmp/file || exit 1; [ "$(grep -c : /proc/net/dev)" = 1 ]'
adpipe --version
inside pip check --no-cache-dir
inside python -c 'import torch; print(torch.__version__); assert torch.version.cuda'
inside python examples/synthetic.py download download
input=${scan:+scan}
input=${input:-$(cd "$work/data" && find download -type d -links 2 | sort | head -1)}

inside NUMBA_DEBUG_CACHE=1 PYTHONUNBUFFERED=1 "${entry_point[@]}" preprocess "$input" -o template --skull-strip template \
    | tee "$work/log" | grep -v '^\[cache\]'
grep -q 'data loaded' "$work/log"
if grep 'data saved' "$work/log"; then echo "These kernels were not compiled with the image."; exit 1; fi

adpipe preprocess "$input" -o default
grep '"skull_strip": "antspynet"' "$work/data/default/dataset_description.json"

# `docker stop`: the image's signal, sent to the first process.
signal=$(buildah inspect --type image --format '{{.OCIv1.Config.StopSignal}}' "$image")
"${isolated[@]}" "${entry_point[@]}" preprocess download -o stopped &
until [ -e "$work/data/stopped/dataset_description.json" ]; do kill -0 $!; sleep 0.2; done
kill -s "$signal" "$(pgrep --parent $!)"
if wait $!; then echo "$signal did not stop it."; exit 1; fi
if ls -d "$work"/tmp/adpipe-* 2>/dev/null; then echo "Scratch was left behind."; exit 1; fi

inside python examples/microscopy.py
adpipe demo
echo -e "\nThe image passed."
