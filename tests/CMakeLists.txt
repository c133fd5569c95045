add_subdirectory(sim)
add_subdirectory(fuzz)
add_subdirectory(unit)
add_subdirectory(cluster)

# For the warnings and clang-tidy. tests/bench/run compiles its own copy, optimized and without sanitizers.
add_executable(bench-floor bench/floor.c)
target_link_libraries(bench-floor PRIVATE Threads::Threads)
tandemq_strict(bench-floor)
