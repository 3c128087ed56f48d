# Built for the tests, as examples/NAME. They need nothing of Verbena's, only libibverbs.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
add_compile_options(-g)

add_library(example_rig STATIC bugs/rig.c)
file(GLOB examples CONFIGURE_DEPENDS *.c bugs/*.c)
list(FILTER examples EXCLUDE REGEX "/rig\\.c$")
foreach(file IN LISTS examples)
	get_filename_component(name ${file} NAME_WE)
	add_executable(example_${name} ${file})
	set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
	target_link_libraries(example_${name} PRIVATE example_rig ibverbs)
endforeach()
