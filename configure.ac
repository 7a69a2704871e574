dnl SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
AC_PREREQ([2.69])
AC_INIT([ofi_gpupipe], [0.1.0])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIR([config])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.15])
PKG_CHECK_MODULES([CRITERION], [criterion], [have_criterion=yes],
		  [have_criterion=no])
AM_CONDITIONAL([HAVE_CRITERION], [test "$have_criterion" = yes])

AC_ARG_ENABLE([tests],
	      [AS_HELP_STRING([--disable-tests],
			      [build only what is installed])],
	      [], [enable_tests=yes])
AM_CONDITIONAL([BUILD_TESTS], [test "$enable_tests" != no])

GPUPIPE_CHECK_CUDA
GPUPIPE_PROVIDER_DIR

m4_include([prov/gpupipe/configure.m4])
m4_include([prov/gpupipe/mpi/configure.m4])

dnl Last, so that these flags cannot change the answer of any test above.
GPUPIPE_DEVELOPER_FLAGS

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([$PACKAGE_STRING
  plug-in folder: $providerdir
  CUDA headers:   $cuda_include
  hwloc:          $have_hwloc
  NVTX:           $have_nvtx
  rdma-core:      $have_ibverbs
  tests:          $enable_tests (Criterion: $have_criterion)
  sanitizers:     $enable_sanitizer])
