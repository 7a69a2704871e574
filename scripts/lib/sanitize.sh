# shellcheck shell=bash
# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# Builds and runs under a sanitizer. Source it after common.sh.

# sanitized_build NAME SANITIZERS [TARGET...]: moves BUILD_DIR to a folder
# under it, and builds there the provider, its test doubles and the targets.
sanitized_build() {
	BUILD_DIR=$BUILD_DIR/$1
	mkdir -p "$BUILD_DIR"
	# Two checks that share the folder may run at once.
	quietly flock "$BUILD_DIR" \
		"$TOP/scripts/build" --enable-sanitizer="$2" CFLAGS="-Og -g1" \
		OPENMPI_MPICC=no MPICH_MPICC=no -- \
		prov/gpupipe/.libs/libgpupipe-relay-fi.so \
		prov/gpupipe/test/simgpu/libcuda.la \
		prov/gpupipe/test/strict/libstrict-fi.la "${@:3}"
}

# Without address randomisation: older runtimes fail under today's kernels'.
sanitized_run() {
	local fixed=(setarch -R)

	"${fixed[@]}" true 2>/dev/null || fixed=()
	UBSAN_OPTIONS=print_stacktrace=1 \
		ASAN_OPTIONS=abort_on_error=1:${ASAN_OPTIONS-} \
		TSAN_OPTIONS=halt_on_error=1:abort_on_error=1:${TSAN_OPTIONS-} \
		"${fixed[@]}" "$TOP/scripts/run" --simulated-gpu "$@"
}
