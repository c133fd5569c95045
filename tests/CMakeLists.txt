add_subdirectory(sim)
add_subdirectory(unit)
add_subdirectory(cluster)
