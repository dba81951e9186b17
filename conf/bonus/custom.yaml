# A custom bonus without a config file: bonus=custom bonus.type=my_module.MyBonus
name: custom  # Replaced by the class name in results.
type: ???
options: {}  # Keyword arguments of the constructor, such as +bonus.options.weight=0.1
