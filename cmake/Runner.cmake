# The Python runner is compiled into the program as text, so that the program is whole by itself.

set(runner ${PROJECT_SOURCE_DIR}/python/runners/run_model.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${runner})
file(READ ${runner} runner_source)
file(CONFIGURE OUTPUT ${PLUMB_GENERATED_DIR}/targets/run_model.py.inc
     CONTENT "R\"plumb(@runner_source@)plumb\"\n" @ONLY)
