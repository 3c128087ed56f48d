# A file's folder says what kind of test it is, and is also its ctest label:
#   unit/*.c       cmocka, linked with the internal library
#   verbs/*.c      cmocka, linked with support/*.c and the system's libibverbs; runs under `verbena run`
#   programs/*.sh  runs real programs; exit status 77 means skipped
#   models/*.pml   Promela, checked by spin: see models/check.sh
#   fixtures/*.c   a program for other tests to run, built as $VERBENA_FIXTURES/NAME; lib*.c becomes lib*.so
#   fuzz/*.c       a libFuzzer target
# Every test has a fabric of its own, and finds the command line in $VERBENA_BIN.

set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(fixtures_dir ${CMAKE_CURRENT_BINARY_DIR}/fixtures)
set(cli ${PROJECT_BINARY_DIR}/bin/verbena)
string(MD5 build_id ${PROJECT_BINARY_DIR})
string(SUBSTRING ${build_id} 0 8 build_id)

# Builds `file` as FOLDER/NAME, and sets `name` and `target`.
macro(add_test_program folder file)
	get_filename_component(name ${file} NAME_WE)
	set(target ${folder}_${name})
	if(name MATCHES "^lib")
		add_library(${target} MODULE ${file})
	else()
		add_executable(${target} ${file})
	endif()
	set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX ""
		RUNTIME_OUTPUT_DIRECTORY ${folder} LIBRARY_OUTPUT_DIRECTORY ${folder})
	target_include_directories(${target} PRIVATE .)
	target_link_libraries(${target} PRIVATE pthread ${CMAKE_DL_LIBS})
endmacro()

function(register_test folder name)
	add_test(NAME ${folder}/${name} COMMAND ${ARGN})
	string(SUBSTRING "${build_id}-${folder}-${name}" 0 36 fabric)
	set_tests_properties(${folder}/${name} PROPERTIES LABELS ${folder} TIMEOUT 240 SKIP_RETURN_CODE 77
		ENVIRONMENT "VERBENA_BIN=${cli};VERBENA_FIXTURES=${fixtures_dir};VERBENA_FABRIC=${fabric}")
endfunction()

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*.c)
foreach(file IN LISTS unit_tests)
	add_test_program(unit ${file})
	target_link_libraries(${target} PRIVATE internal cmocka)
	register_test(unit ${name} $<TARGET_FILE:${target}>)
endforeach()

target_link_libraries(unit_packets PRIVATE pcap)
target_compile_definitions(unit_packets PRIVATE TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

# Compiled here for the static checks; scripts/fuzz.sh builds them to run.
file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/*.c)
add_library(fuzz_targets OBJECT ${fuzz_targets})
target_link_libraries(fuzz_targets PRIVATE internal)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
if(support_sources)
	add_library(support STATIC ${support_sources})
	target_include_directories(support PRIVATE .)
	set(support support)
endif()

file(GLOB verbs_tests CONFIGURE_DEPENDS verbs/*.c)
foreach(file IN LISTS verbs_tests)
	add_test_program(verbs ${file})
	target_link_libraries(${target} PRIVATE ${support} cmocka rdmacm ibverbs jansson)
	register_test(verbs ${name} ${cli} run -- $<TARGET_FILE:${target}>)
endforeach()

# The traffic tests again, with other page sizes and hop numbers.
set(shape_flat -o wqe.hops=0 -o cqe.hops=0 -o srq.hops=0 -o idx.hops=0 -o pbl.hops=0 -o page_sizes=64K,2M)
set(shape_deep -o wqe.hops=3 -o cqe.hops=3 -o srq.hops=3 -o idx.hops=3 -o pbl.hops=3 -o mr_largepage=off)
foreach(shape flat deep)
	register_test(verbs transfer_${shape}
		${cli} run ${shape_${shape}} -- $<TARGET_FILE:verbs_transfer> "every_operation_*")
endforeach()

# And again through packets, in the plain build only.
foreach(name atomics batches channels cm_connections cm_datagrams cqs errors events forks kills lists
	memory_kinds memory_mappings memory_windows model multicast order peers qp_states queues retry revocation srq
	threads transfer unreliable xrc)
	register_test(wire ${name} ${cli} run --wire -- $<TARGET_FILE:verbs_${name}>)
endforeach()

file(GLOB fixtures CONFIGURE_DEPENDS fixtures/*.c)
foreach(file IN LISTS fixtures)
	add_test_program(fixtures ${file})
	target_link_libraries(${target} PRIVATE ${support} cmocka rdmacm ibverbs)
endforeach()
set_target_properties(fixtures_open_library PROPERTIES BUILD_RPATH $ORIGIN)

find_package(MPI COMPONENTS C QUIET)
if(MPI_FOUND)
	add_test_program(fixtures mpi/collectives.c)
	target_link_libraries(${target} PRIVATE MPI::MPI_C)
endif()

# The dlopen() wrapper as a Debug build compiles it.
add_library(unoptimised_dlopen MODULE ${PROJECT_SOURCE_DIR}/src/preload/dlopen.c)
target_compile_options(unoptimised_dlopen PRIVATE -O0)
target_link_libraries(unoptimised_dlopen PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(unoptimised_dlopen PROPERTIES LIBRARY_OUTPUT_DIRECTORY fixtures)
force_tail_calls(${PROJECT_SOURCE_DIR}/src/preload/dlopen.c)

file(GLOB program_tests CONFIGURE_DEPENDS programs/*.sh)
foreach(file IN LISTS program_tests)
	get_filename_component(name ${file} NAME_WE)
	register_test(programs ${name} bash ${file})
	# A server and a client, both spinning, which a loaded machine slows many times over.
	set_tests_properties(programs/${name} PROPERTIES PROCESSORS 2 TIMEOUT 600)
endforeach()

file(GLOB models CONFIGURE_DEPENDS models/*.pml)
foreach(file IN LISTS models)
	get_filename_component(name ${file} NAME_WE)
	register_test(models ${name} bash ${CMAKE_CURRENT_SOURCE_DIR}/models/check.sh ${file})
endforeach()
