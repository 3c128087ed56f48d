# The build tree has the layout of an installation: bin/verbena, and the rest in lib/verbena.
cmake_minimum_required(VERSION 3.16)
project(verbena VERSION 0.1.0 LANGUAGES C)

option(VERBENA_WERROR "Treat warnings as errors" OFF)
set(VERBENA_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

include(cmake/compiler.cmake)
include(cmake/exports.cmake)

set(PRIVATE_DIR lib/verbena)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Sets `result` to the C files of the given folders of src/.
function(sources_of result)
	list(TRANSFORM ARGN REPLACE "(.+)" "src/\\1/*.c" OUTPUT_VARIABLE patterns)
	file(GLOB files CONFIGURE_DEPENDS ${patterns})
	set(${result} ${files} PARENT_SCOPE)
endfunction()

# Builds and installs `target` in `folder`, and makes it part of the product.
add_custom_target(product ALL)
function(ship target folder)
	set_target_properties(${target} PROPERTIES
		RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
		LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
	target_link_libraries(${target} PRIVATE internal)
	install(TARGETS ${target} DESTINATION ${folder})
	add_dependencies(product ${target})
endfunction()

# A daemon serves only clients that were built from the same shared layouts.
file(GLOB layouts CONFIGURE_DEPENDS src/abi/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${layouts})
foreach(layout IN LISTS layouts)
	file(READ ${layout} text)
	string(SHA256 fingerprint "${fingerprint}${text}")
endforeach()
string(SUBSTRING ${fingerprint} 0 8 fingerprint)
set_property(SOURCE src/fabric/link.c src/daemon/spaces.c PROPERTY COMPILE_DEFINITIONS ABI_FINGERPRINT=0x${fingerprint}U)

sources_of(internal_sources base fabric device wire driver cm)
add_library(internal STATIC ${internal_sources})
target_include_directories(internal PUBLIC src)
target_link_libraries(internal PUBLIC pthread ${CMAKE_DL_LIBS})

sources_of(preload_sources provider tools preload)
if(preload_sources)
	add_library(preload SHARED ${preload_sources})
	set_target_properties(preload PROPERTIES OUTPUT_NAME verbena)
	# The fortified headers define the very functions that the preload wraps.
	target_compile_options(preload PRIVATE -U_FORTIFY_SOURCE)
	force_tail_calls(src/preload/dlopen.c)
	target_link_options(preload PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
	if(NOT VERBENA_SANITIZE)
		target_link_options(preload PRIVATE LINKER:--no-undefined)
	endif()
	export_only(preload ${PROJECT_SOURCE_DIR}/src/preload/exports.map)
	ship(preload ${PRIVATE_DIR})
endif()

sources_of(daemon_sources daemon)
if(daemon_sources)
	add_executable(verbenad ${daemon_sources})
	ship(verbenad ${PRIVATE_DIR})
endif()

sources_of(cli_sources cli)
if(cli_sources)
	add_executable(verbena ${cli_sources})
	target_link_libraries(verbena PRIVATE pcap jansson ncurses)
	ship(verbena bin)
endif()

# Programs that `verbena run` puts first on the path.
configure_file(src/cli/rdma.sh ${PRIVATE_DIR}/bin/rdma COPYONLY)
install(PROGRAMS src/cli/rdma.sh DESTINATION ${PRIVATE_DIR}/bin RENAME rdma)

include(cmake/packaging.cmake)

enable_testing()
add_subdirectory(tests)
add_subdirectory(bench)
add_subdirectory(examples)
