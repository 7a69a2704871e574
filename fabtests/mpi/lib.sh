# shellcheck shell=bash
# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# Runs the MPI test programs on one machine, on the simulated GPU, and reads
# the provider's counters. Source it after scripts/lib/common.sh.

# shellcheck source=/dev/null
. "$BUILD_DIR/fabtests/mpi/launchers.sh"

declare -A mpiexec=([openmpi]=$OPENMPI_MPIEXEC [mpich]=$MPICH_MPIEXEC)
abis=()
for abi in openmpi mpich; do
	if [[ -n ${mpiexec[$abi]} ]]; then
		abis+=("$abi")
	else
		say "configure found no $abi, so that is not tested"
	fi
done
((${#abis[@]})) || skip "there is no MPI"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export FI_OFI_GPUPIPE_STATS=$scratch/stats FI_TCP_IFACE=lo

# There are more ranks than cores, and CI runs as root.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
	OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1 \
	OMPI_MCA_hwloc_base_binding_policy=none \
	PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe \
	MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 \
	MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=16

# mpi_run ABI COMPANION MPIEXEC-ARGUMENT...: the counters start afresh.
mpi_run() {
	: >"$FI_OFI_GPUPIPE_STATS"
	timeout -k 10 "${MPI_TIMEOUT:-900}" "$TOP/scripts/run" --simulated-gpu \
		fi_gpupipe_run --core tcp --companion "$2" "${mpiexec[$1]}" \
		"${@:3}" </dev/null
}

# mpi_program ABI NAME
mpi_program() {
	echo "$BUILD_DIR/fabtests/mpi/$1/fi_mpi_$2"
}

# total FILTER: the sum of what a jq filter picks from each stats line.
total() {
	jq -s "[.[] | $1] | add // 0" "$FI_OFI_GPUPIPE_STATS"
}

# expect_total FILTER OPERATOR NUMBER, with an operator of test(1).
expect_total() {
	local sum

	sum=$(total "$1")
	test "$sum" "$2" "$3" ||
		die "$1 is $sum, expected $2 $3, in: $(<"$FI_OFI_GPUPIPE_STATS")"
}
