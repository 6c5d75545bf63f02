executable('datatype_test', 'datatype_test.cpp', dependencies: [datatype, gtest])
