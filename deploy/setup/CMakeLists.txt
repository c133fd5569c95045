set(script ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tandemq-setup)
configure_file(tandemq-setup.in ${script} @ONLY)
install(PROGRAMS ${script} TYPE BIN)
