<?xml version="1.0"?>
<!-- A six-axis arm, upright at zero, beside a three-axis positioner. -->
<robot name="servocell_cell">
  <link name="base">
    <visual><origin xyz="0 0 0.1"/><geometry><cylinder radius="0.16" length="0.2"/></geometry></visual>
  </link>
  <link name="shoulder">
    <visual><origin xyz="0 0 0.1"/><geometry><cylinder radius="0.11" length="0.2"/></geometry></visual>
  </link>
  <link name="upper_arm">
    <visual><origin xyz="0 0 0.25"/><geometry><cylinder radius="0.07" length="0.5"/></geometry></visual>
  </link>
  <link name="forearm">
    <visual><origin xyz="0 0 0.2"/><geometry><cylinder radius="0.055" length="0.4"/></geometry></visual>
  </link>
  <link name="wrist">
    <visual><origin xyz="0 0 0.05"/><geometry><cylinder radius="0.045" length="0.1"/></geometry></visual>
  </link>
  <link name="hand">
    <visual><origin xyz="0 0 0.05"/><geometry><cylinder radius="0.04" length="0.1"/></geometry></visual>
  </link>
  <link name="flange">
    <visual><origin xyz="0 0 0.01"/><geometry><cylinder radius="0.05" length="0.02"/></geometry></visual>
  </link>
  <link name="swing">
    <visual><origin xyz="0 0 0.125"/><geometry><cylinder radius="0.12" length="0.25"/></geometry></visual>
  </link>
  <link name="cradle">
    <visual><origin xyz="0 0 0.05"/><geometry><cylinder radius="0.08" length="0.1"/></geometry></visual>
  </link>
  <link name="table">
    <visual><origin xyz="0 0 0.015"/><geometry><cylinder radius="0.25" length="0.03"/></geometry></visual>
  </link>

  <joint name="J1" type="revolute">
    <parent link="base"/><child link="shoulder"/>
    <origin xyz="0 0 0.2"/><axis xyz="0 0 1"/>
    <limit lower="-3.0" upper="3.0" velocity="2.5" effort="100"/>
  </joint>

  <joint name="J2" type="revolute">
    <parent link="shoulder"/><child link="upper_arm"/>
    <origin xyz="0 0 0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.2" upper="2.2" velocity="2.0" effort="100"/>
  </joint>

  <joint name="J3" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/>
    <origin xyz="0 0 0.5"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="2.6" velocity="2.5" effort="100"/>
  </joint>

  <joint name="J4" type="revolute">
    <parent link="forearm"/><child link="wrist"/>
    <origin xyz="0 0 0.4"/><axis xyz="0 0 1"/>
    <limit lower="-3.2" upper="3.2" velocity="3.0" effort="100"/>
  </joint>

  <joint name="J5" type="revolute">
    <parent link="wrist"/><child link="hand"/>
    <origin xyz="0 0 0.1"/><axis xyz="0 1 0"/>
    <limit lower="-2.1" upper="2.1" velocity="3.0" effort="100"/>
  </joint>

  <joint name="J6" type="revolute">
    <parent link="hand"/><child link="flange"/>
    <origin xyz="0 0 0.1"/><axis xyz="0 0 1"/>
    <limit lower="-6.2" upper="6.2" velocity="3.0" effort="100"/>
  </joint>

  <joint name="J7" type="revolute">
    <parent link="base"/><child link="swing"/>
    <origin xyz="0.9 0 0.1"/><axis xyz="0 0 1"/>
    <limit lower="-3.2" upper="3.2" velocity="2.0" effort="100"/>
  </joint>

  <joint name="J8" type="revolute">
    <parent link="swing"/><child link="cradle"/>
    <origin xyz="0 0 0.25"/><axis xyz="1 0 0"/>
    <limit lower="-1.6" upper="1.6" velocity="2.0" effort="100"/>
  </joint>

  <joint name="J9" type="revolute">
    <parent link="cradle"/><child link="table"/>
    <origin xyz="0 0 0.1"/><axis xyz="0 0 1"/>
    <limit lower="-6.2" upper="6.2" velocity="2.5" effort="100"/>
  </joint>
</robot>
