# What an installation holds beside the programs, and the Debian package.

# The manual pages take their commands, options and settings from the program itself.
set(manual_script ${PROJECT_SOURCE_DIR}/packaging/manual.sh)
foreach(page verbena.1 verbena-settings.7)
	set(template ${PROJECT_SOURCE_DIR}/packaging/${page}.in)
	string(REGEX MATCH ".$" section ${page})
	add_custom_command(OUTPUT ${page}.gz
		COMMAND bash ${manual_script} ${template} ${page}.gz ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:verbena>
		DEPENDS verbena ${template} ${manual_script} VERBATIM)
	install(FILES ${PROJECT_BINARY_DIR}/${page}.gz DESTINATION share/man/man${section})
	list(APPEND pages ${page}.gz)
endforeach()
add_custom_target(manual DEPENDS ${pages})
add_dependencies(product manual)

install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions RENAME verbena)
install(FILES packaging/completion.zsh DESTINATION share/zsh/vendor-completions RENAME _verbena)
install(FILES LICENSE DESTINATION share/doc/verbena RENAME copyright)
install(DIRECTORY docs DESTINATION share/doc/verbena)
install(FILES CHANGELOG.md DESTINATION share/doc/verbena)

set(CPACK_GENERATOR DEB)
# With Makefiles CPack would first build every target, tests too. With Ninja it packs what is built.
set(CPACK_CMAKE_GENERATOR Ninja)
set(CPACK_PACKAGE_CONTACT "The Verbena project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "RoCE network card made of software")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Verbena gives an unmodified libibverbs or librdmacm program a working
RDMA device, with no hardware, kernel module or root.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libisal2) # loaded on demand
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ibverbs-utils, binutils")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "perftest, rdmacm-utils")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
	OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
