dnl SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only

dnl GPUPIPE_REQUIRE_HEADER(HEADER, CPPFLAGS, ADVICE)
AC_DEFUN([GPUPIPE_REQUIRE_HEADER], [
	gpupipe_saved_CPPFLAGS=$CPPFLAGS
	CPPFLAGS="$CPPFLAGS $2"
	AC_CHECK_HEADER([$1], [], [AC_MSG_ERROR([$1 is missing: $3])])
	CPPFLAGS=$gpupipe_saved_CPPFLAGS
])

dnl GPUPIPE_OPTIONAL_PACKAGE(name, NAME, MODULE, HELP)
dnl Sets have_name, NAME_CFLAGS, NAME_LIBS and HAVE_NAME (macro, conditional).
AC_DEFUN([GPUPIPE_OPTIONAL_PACKAGE], [
	AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [$4])],
		    [], [with_$1=auto])
	have_$1=no
	AS_IF([test "$with_$1" != no],
	      [PKG_CHECK_MODULES([$2], [$3], [have_$1=yes], [:])])
	AS_IF([test "$have_$1" = yes],
	      [AC_DEFINE([HAVE_$2], [1], [Define if $1 is used.])],
	      [test "$with_$1" = yes],
	      [AC_MSG_ERROR([--with-$1 was given, but $3 was not found])])
	AM_CONDITIONAL([HAVE_$2], [test "$have_$1" = yes])
])

dnl Finds the CUDA Toolkit's headers. Nothing links against the Toolkit.
AC_DEFUN([GPUPIPE_CHECK_CUDA], [
	AC_ARG_WITH([cuda],
		    [AS_HELP_STRING([--with-cuda=DIR],
				    [the CUDA Toolkit whose headers to use])],
		    [], [with_cuda=yes])
	AC_MSG_CHECKING([for the CUDA headers])
	AS_IF([test "$with_cuda" = yes], [set --], [set -- "$with_cuda"])
	cuda_include=$($SHELL "$srcdir/config/find-cuda" "$[]@") ||
		AC_MSG_ERROR([no cuda.h of CUDA 12 or later: name a Toolkit with --with-cuda=DIR])
	AC_MSG_RESULT([$cuda_include])
	dnl Naming /usr/include would break the compiler's own search order.
	AS_IF([test "$cuda_include" != /usr/include],
	      [CUDA_CPPFLAGS="-isystem $cuda_include"])
	AC_SUBST([CUDA_CPPFLAGS])
	AC_SUBST([cuda_include])
])

dnl libfabric searches only its own folder unless FI_PROVIDER_PATH is set, so the
dnl plug-in goes there, unless the user has said where things go.
AC_DEFUN([GPUPIPE_PROVIDER_DIR], [
	AC_ARG_WITH([provider-dir],
		    [AS_HELP_STRING([--with-provider-dir=DIR],
				    [where to install the plug-in
				     @<:@LIBDIR/libfabric; without --prefix,
				     libfabric's own folder@:>@])])
	PKG_CHECK_VAR([FABRIC_LIBDIR], [libfabric], [libdir])
	AS_CASE([$with_provider_dir],
		[/*], [providerdir=$with_provider_dir],
		[?*], [AC_MSG_ERROR([--with-provider-dir needs an absolute path])],
		[providerdir='${libdir}/libfabric'
		 AS_IF([test "$prefix$exec_prefix$libdir" = 'NONENONE${exec_prefix}/lib' &&
			test -n "$FABRIC_LIBDIR"],
		       [providerdir=$FABRIC_LIBDIR/libfabric])])
	AC_SUBST([providerdir])
])

dnl These go into CFLAGS so that they reach every target, whatever its own flags.
AC_DEFUN([GPUPIPE_DEVELOPER_FLAGS], [
	AC_ARG_ENABLE([werror],
		      [AS_HELP_STRING([--enable-werror],
				      [treat compiler warnings as errors])])
	AS_IF([test "$enable_werror" = yes], [CFLAGS="$CFLAGS -Werror"])

	AC_ARG_ENABLE([sanitizer],
		      [AS_HELP_STRING([--enable-sanitizer=LIST],
				      [build with -fsanitize=LIST, such as
				       address,undefined or thread])],
		      [], [enable_sanitizer=no])
	AS_IF([test "$enable_sanitizer" = yes],
	      [enable_sanitizer=address,undefined])
	AS_IF([test "$enable_sanitizer" != no], [
		CFLAGS="$CFLAGS -fsanitize=$enable_sanitizer"
		CFLAGS="$CFLAGS -fno-sanitize-recover=all -fno-omit-frame-pointer"
		AC_MSG_CHECKING([whether $CC links with -fsanitize=$enable_sanitizer])
		AC_LINK_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_RESULT([yes])],
			       [AC_MSG_ERROR([it does not; see config.log])])
	])
])
