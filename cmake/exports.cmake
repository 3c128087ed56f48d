# Turns src/preload/exports.map into a version script.
#
# A symbol is exported without a version only if nothing in the script matches it, not even `local: *`.
# So the map's UNVERSIONED block is removed, and `local: *` becomes patterns for every other name.

# Sets `result` to wildcard patterns that together match everything but the names that follow.
function(patterns_excluding result)
	set(prefixes ".")
	foreach(name IN LISTS ARGN)
		string(REGEX MATCHALL "." letters ${name})
		set(prefix ".")
		foreach(letter IN LISTS letters)
			list(APPEND "after_${prefix}" ${letter})
			string(APPEND prefix ${letter})
			list(APPEND prefixes ${prefix})
		endforeach()
	endforeach()
	list(REMOVE_DUPLICATES prefixes)

	foreach(prefix IN LISTS prefixes)
		string(SUBSTRING ${prefix} 1 -1 stem)
		if(DEFINED "after_${prefix}")
			list(REMOVE_DUPLICATES "after_${prefix}")
			list(JOIN "after_${prefix}" "" letters)
			string(APPEND patterns "\n\t\t${stem}[!${letters}]*;")
		else()
			string(APPEND patterns "\n\t\t${stem}?*;")
		endif()
		if(NOT stem STREQUAL "" AND NOT stem IN_LIST ARGN)
			# As a wildcard, which yields to a versioned export of the same name.
			string(REGEX REPLACE "(.)$" "[\\1]" itself ${stem})
			string(APPEND patterns "\n\t\t${itself};")
		endif()
	endforeach()
	set(${result} "${patterns}" PARENT_SCOPE)
endfunction()

function(export_only target map)
	set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${map})
	file(READ ${map} text)
	string(REGEX REPLACE "#[^\n]*" "" text "${text}")
	string(REGEX MATCH "UNVERSIONED {([^}]*)};" block "${text}")
	string(REGEX MATCHALL "[A-Za-z0-9_]+" unversioned "${CMAKE_MATCH_1}")
	patterns_excluding(others ${unversioned})
	string(REPLACE "${block}" "" text "${text}")
	string(REPLACE "local: *;" "local:${others}" text "${text}")

	set(script ${PROJECT_BINARY_DIR}/exports.ld)
	file(GENERATE OUTPUT ${script} CONTENT "${text}")
	target_link_options(${target} PRIVATE "-Wl,--version-script=${script}")
	set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()
