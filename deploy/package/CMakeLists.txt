find_program(HELP2MAN help2man REQUIRED)

function(tandemq_manual program section summary)
  set(page ${CMAKE_CURRENT_BINARY_DIR}/${program}.${section})
  set(file ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${program})
  add_custom_command(OUTPUT ${page} DEPENDS ${file} VERBATIM
    COMMAND ${HELP2MAN} --no-info --section ${section} --name ${summary} --output ${page} ${file})
  add_custom_target(manual-${program} ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()

tandemq_manual(tandemq 1 "send and receive messages, and operate a cluster")
tandemq_manual(tandemq-broker 8 "a message broker with safe failover")
tandemq_manual(tandemq-data 8 "restore backups, and verify them and data folders")
tandemq_manual(tandemq-setup 8 "write the configuration, secrets and certificates of a cluster")
tandemq_manual(tandemq-nameserver 8 "tell clients where the masters are")

set(broker_paths [[
# For keepalived-file, and for a shared store. Below these, the user still writes only where its rights allow.
# The store's own path is not named, so that it can be mounted later, or again.
ReadWritePaths=-/run/tandemq -/mnt -/srv
]])
foreach(server broker nameserver)
  set(paths "${${server}_paths}")
  configure_file(tandemq.service.in tandemq-${server}.service @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tandemq-${server}.service DESTINATION /lib/systemd/system)
  install(FILES ${server}.conf DESTINATION /etc/tandemq)
endforeach()
install(FILES tandemq-keepalived.service DESTINATION /lib/systemd/system)
install(FILES tmpfiles.conf RENAME tandemq.conf DESTINATION /usr/lib/tmpfiles.d)
install(FILES completion.sh RENAME tandemq DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(DIRECTORY ../../docs ../monitoring ../kubernetes DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tandemq)
install(FILES ../../README.md ../../CHANGELOG.md ../haproxy.cfg DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tandemq)
install(FILES ../../LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tandemq)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME tandemq)
set(CPACK_PACKAGE_CONTACT "The TandemQ project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Message broker that fails over safely on two data machines")
set(CPACK_PACKAGE_DESCRIPTION "The broker, the name server, the tandemq command and the C libraries.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4 | libcurl4t64, openssl (>= 3.0), passwd") # libcurl is loaded at run time
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "keepalived, libpq5, librabbitmq4")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/conffiles ${CMAKE_CURRENT_SOURCE_DIR}/postinst)
include(CPack)
