# Each C file here but common.c is a program that bench/run.sh uses.

set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
add_custom_target(benchmarks)
add_dependencies(benchmarks product)
add_library(bench_common STATIC common.c)

file(GLOB programs CONFIGURE_DEPENDS *.c)
list(FILTER programs EXCLUDE REGEX "/common\\.c$")
foreach(file IN LISTS programs)
	get_filename_component(name ${file} NAME_WE)
	add_executable(bench_${name} ${file})
	set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
	target_link_libraries(bench_${name} PRIVATE bench_common ibverbs pthread)
	add_dependencies(benchmarks bench_${name})
endforeach()
