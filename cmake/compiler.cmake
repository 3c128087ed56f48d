# Language, warnings, optimisation and sanitizers, for every target.

if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_definitions(_GNU_SOURCE VERBENA_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wundef -Wvla -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
	-Wold-style-definition -Wimplicit-fallthrough)
if(VERBENA_WERROR)
	add_compile_options(-Werror)
endif()

# The library is loaded with the program, so its thread-local variables can sit at fixed offsets.
add_compile_options(-fno-semantic-interposition -fno-plt -ftls-model=initial-exec)
add_link_options(LINKER:--as-needed LINKER:-z,relro LINKER:-z,now)

if(VERBENA_SANITIZE)
	add_compile_options(-fsanitize=${VERBENA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1
		-UNDEBUG)
	add_link_options(-fsanitize=${VERBENA_SANITIZE})
	# ThreadSanitizer does not model fences, and GCC says so at each one.
	add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL Debug AND NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION)
	# One request's path runs from the provider through the engine, across many files.
	include(CheckIPOSupported)
	check_ipo_supported(RESULT lto_works)
	set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ${lto_works} CACHE BOOL "Link-time optimisation")
endif()

# Makes a call at the end of a function in `file` a jump, whatever the kind of build.
function(force_tail_calls file)
	set_source_files_properties(${file} PROPERTIES
		COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all;-fno-lto")
endfunction()
