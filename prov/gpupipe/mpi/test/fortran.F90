! SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
!
! Device arrays through the Fortran bindings: mpif.h and, with MODULES, mpi_f08.
! An MPI's modules can be read only by the compiler that built them.

module device_arrays
  use, intrinsic :: iso_c_binding
  implicit none
  integer, parameter :: n = 40000
  integer(c_size_t), parameter :: bytes = 8 * n

  ! As struct ft_buf, with room to spare.
  type, bind(c) :: ft_buf
    type(c_ptr) :: ptr
    integer(c_size_t) :: rest(15)
  end type

  interface
    subroutine ft_buf_alloc(buf, kind, length) bind(c)
      import
      type(ft_buf) :: buf
      integer(c_int), value :: kind
      integer(c_size_t), value :: length
    end subroutine
    subroutine ft_buf_write(buf, offset, from, length) bind(c)
      import
      type(ft_buf) :: buf
      integer(c_size_t), value :: offset, length
      real(c_double) :: from(*)
    end subroutine
    subroutine ft_buf_read(buf, offset, to, length) bind(c)
      import
      type(ft_buf) :: buf
      integer(c_size_t), value :: offset, length
      real(c_double) :: to(*)
    end subroutine
  end interface

contains

  function values_of(rank) result(values)
    integer, intent(in) :: rank
    real(c_double) :: values(n)
    integer :: i

    values = [(i + rank, i = 1, n)]
  end function

  subroutine create(buf, array, values)
    type(ft_buf), intent(out) :: buf
    real(c_double), pointer, contiguous, intent(out) :: array(:)
    real(c_double), intent(in) :: values(n)
    integer(c_int), parameter :: ft_device = 1

    call ft_buf_alloc(buf, ft_device, bytes)
    call ft_buf_write(buf, 0_c_size_t, values, bytes)
    call c_f_pointer(buf%ptr, array, [n])
  end subroutine

  subroutine expect(what, buf, values)
    character(*), intent(in) :: what
    type(ft_buf) :: buf
    real(c_double), intent(in) :: values(n)
    real(c_double), allocatable :: got(:)

    allocate (got(n))
    call ft_buf_read(buf, 0_c_size_t, got, bytes)
    if (any(got /= values)) error stop what // ' gave wrong data'
  end subroutine
end module

subroutine with_header(rank, ranks)
  use device_arrays
  implicit none
  include 'mpif.h'
  integer, intent(in) :: rank, ranks
  real(c_double), pointer, contiguous :: a(:), b(:)
  real(c_double), allocatable :: expected(:), theirs(:)
  type(ft_buf) :: a_buf, b_buf
  integer :: odd, requests(2), left, error

  call create(a_buf, a, values_of(rank))
  call create(b_buf, b, values_of(0))
  call MPI_Allreduce(a, b, n, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD, &
                     error)
  expected = values_of(ranks - 1)
  call expect('MPI_Allreduce', b_buf, expected)

  left = modulo(rank - 1, ranks)
  call MPI_Type_vector(n / 2, 1, 2, MPI_DOUBLE_PRECISION, odd, error)
  call MPI_Type_commit(odd, error)
  call MPI_Irecv(b, 1, odd, left, 0, MPI_COMM_WORLD, requests(1), error)
  call MPI_Isend(a, 1, odd, modulo(rank + 1, ranks), 0, MPI_COMM_WORLD, &
                 requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Type_free(odd, error)
  theirs = values_of(left)
  expected(1::2) = theirs(1::2)
  call expect('MPI_Irecv', b_buf, expected)
end subroutine

#ifdef MODULES
subroutine with_f08(rank, ranks)
  use device_arrays
  use mpi_f08
  implicit none
  integer, intent(in) :: rank, ranks
  real(c_double), pointer, contiguous :: a(:)
  type(ft_buf) :: a_buf
  type(MPI_Request) :: request

  call create(a_buf, a, values_of(rank))
  call MPI_Iallreduce(MPI_IN_PLACE, a, n, MPI_DOUBLE_PRECISION, MPI_SUM, &
                      MPI_COMM_WORLD, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call expect('MPI_Iallreduce', a_buf, &
              ranks * values_of(0) + ranks * (ranks - 1) / 2)
end subroutine
#endif

program fortran
  implicit none
  include 'mpif.h'
  integer :: rank, ranks, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call with_header(rank, ranks)
#ifdef MODULES
  call with_f08(rank, ranks)
#endif
  call MPI_Finalize(error)
end program
