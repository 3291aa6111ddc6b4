<mujoco model="dish">
  <default>
    <geom type="box" rgba="0.9 0.92 0.95 1"/>
  </default>
  <worldbody>
    <geom size="0.075 0.075 0.004"/>
    <geom pos="0.075 0 0.012" size="0.004 0.079 0.012"/>
    <geom pos="-0.075 0 0.012" size="0.004 0.079 0.012"/>
    <geom pos="0 0.075 0.012" size="0.071 0.004 0.012"/>
    <geom pos="0 -0.075 0.012" size="0.071 0.004 0.012"/>
    <site name="floor" pos="0 0 0.004" size="0.001" rgba="0 0 0 0"/>
  </worldbody>
</mujoco>
