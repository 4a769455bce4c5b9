# A project that uses an installed devplug, for a program and for a plugin.
cmake_minimum_required(VERSION 3.19)
project(consumer C)

foreach(too_new_or_old 99 0.1...<1.0)
    find_package(devplug ${too_new_or_old} QUIET)
    if(devplug_FOUND)
        message(FATAL_ERROR "devplug ${devplug_VERSION} passed for ${too_new_or_old}")
    endif()
endforeach()
find_package(devplug 1.0 REQUIRED)
find_package(devplug REQUIRED) # as a subproject would, again

add_executable(program program.c)
target_link_libraries(program devplug::devplug)

set(sample "${devplug_GPU_DIR}/../samples/minimal-plugin")
add_library(devplug-minimal MODULE "${sample}/minimal.c")
target_link_libraries(devplug-minimal devplug::plugin)
install(TARGETS devplug-minimal DESTINATION "${devplug_PLUGIN_DIR}")
install(FILES "${sample}/minimal.json" DESTINATION "${devplug_PLUGIN_DIR}")

add_custom_target(devices ALL COMMAND devplug::devctl list)
