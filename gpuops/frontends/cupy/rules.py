"""Where CuPy's functions and methods differ from NumPy's, by name."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Code that calls one of these would pass here, and fail on a GPU.
NOT_IN_CUPY = _names("""False_ ScalarType True_ asmatrix block bmat busday_count busday_offset
busdaycalendar bytes_ character clongdouble complex256 datetime64 datetime_as_string datetime_data
einsum_path errstate flexible float128 frompyfunc fromregex geomspace get_include getbufsize geterr
geterrcall histogram_bin_edges info insert is_busday isnat little_endian longdouble matrix matvec
memmap nanpercentile nanquantile ndenumerate nditer nested_iters object_ polyder polydiv polyint
recarray record sctypeDict setbufsize seterr seterrcall show_runtime spacing str_ test timedelta64
typecodes unstack vecdot vecmat void""")
# Any other function refuses a host array as its first argument.
TAKE_HOST_ARRAYS = _names("""allclose append array_repr array_str asarray_chkfinite broadcast_shapes
can_cast common_type diag diagflat diff frombuffer fromiter gradient isclose iscomplex iscomplexobj
isfortran isreal isrealobj isscalar iterable ix_ min_scalar_type ndim require resize result_type
shape size tril triu unwrap vander""")
TAKE_NONE = _names("""array_equal copyto cross dot einsum inner kron outer searchsorted solve
tensordot vdot where""")
GIVE_SCALARS = _names("allclose array_equal array_equiv count_nonzero")  # Python's, in NumPy

WRITE_THEIR_FIRST = _names("at copyto fill fill_diagonal place put put_along_axis putmask shuffle")
KEEP_THE_ORDER = _names("array asarray asfortranarray astype copy require")  # the rest give C's
ONLY_VIEW = _names("expand_dims ravel reshape squeeze swapaxes transpose view")  # if contiguous
